"""How long reports take to open, offline, in headless Chromium.

python -m benchmarks.report_load RUN/report.html ...
"""

import argparse
import shutil
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def opening(browser: Browser, path: Path) -> tuple[float, float]:
    """Seconds until the page is loaded and painted: on the clock, and of the renderer's CPU."""
    page = browser.new_page(viewport={"width": 1100, "height": 900}, offline=True)
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")
    start = time.perf_counter()
    page.goto(path.absolute().as_uri())
    page.evaluate(_PAINTED)
    elapsed = time.perf_counter() - start
    metrics = {m["name"]: m["value"] for m in session.send("Performance.getMetrics")["metrics"]}
    page.close()
    return elapsed, metrics["ProcessTime"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path)
    paths = parser.parse_args().pages
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        for path in paths:
            clock, cpu = map(median, zip(*(opening(browser, path) for _ in range(5)), strict=True))
            size = path.stat().st_size / 1e6
            print(f"{path}: {size:.1f} MB, {clock:.2f} s, {cpu:.2f} s of CPU (medians of 5)")


if __name__ == "__main__":
    main()
