"""A real browser, offline."""

import shutil
from urllib.parse import unquote

import pytest

DESKTOP, PHONE = 1100, 390


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import sync_playwright

    if (chromium := shutil.which("chromium")) is None:
        pytest.skip("chromium is not on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture
def visit(browser):
    """Opens a file and returns Playwright's page, having seen that it is whole.

    It must fit a phone and a desktop, need no other file, and have no broken link. Until the test
    ends it must not log, throw or open a dialog. Keywords are those of `browser.new_page`.
    """
    pages, complaints = [], []

    def open_page(path, width=DESKTOP, **options):
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, **options)
        pages.append(page)
        requests = []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: complaints.append(what))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [page.url]
        assert page.evaluate(
            "[...document.images].every(one => one.loading == 'lazy' || one.naturalWidth > 0)"
        )
        for each in (PHONE, DESKTOP, width):
            page.set_viewport_size({"width": each, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") <= each
        for link in page.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
            file, _, anchor = link.partition("#")
            if not file:
                assert page.locator(f"[id='{anchor}']").count() == 1
            elif not file.startswith(("data:", "blob:")):
                assert (path.parent / unquote(file)).is_file(), link
        assert complaints == []
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []
