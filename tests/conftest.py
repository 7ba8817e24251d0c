import os
from pathlib import Path

import pytest

from tests.support import SMALL_DEMO, radnet, read


def pytest_configure(config):
    """Processes that test side by side get one thread each."""
    if config.getoption("numprocesses", None):
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"):
            os.environ.setdefault(name, "1")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public test data, which is not part of the project."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RADNET_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("public test data not found; set RADNET_TEST_DATA to its folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def cache_folder(tmp_path_factory):
    """Keep the tests out of the user's own cache."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("platformdirs.user_cache_path", lambda name: folder)
        yield folder


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """A small synthetic study through every stage."""
    out = tmp_path_factory.mktemp("demo") / "run"
    extras = ["reproducibility=default", "incremental=default", "figures=true", "explain=default"]
    small = ["explain.cases=3", "explain.stability_cases=2", "explain.refits=1"]
    status = radnet(
        "train", *SMALL_DEMO, "model=dnn", "baselines=[xgboost]", *extras, *small, out=out
    )
    assert status == 0
    return out


@pytest.fixture(scope="session")
def demo_table(demo_run, cache_folder):
    """Other tests draw cohorts of other sizes into the same cache."""
    cases = len(read(demo_run, "cases"))
    tables = cache_folder.glob("demo/*/*/cohort.csv")
    (table,) = (path for path in tables if len(read(path.parent, "cohort")) == cases)
    return table
