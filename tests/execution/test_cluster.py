import json
import os
import signal
import threading
import time

import pytest

from radnet.errors import CaseError, InputError
from radnet.execution.runner import open_runner
from tests.faults import TINY_DEMO
from tests.support import planted, radnet, read, train_table, write_table

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    import dask

    # By default, a task may kill four workers before it is given up.
    with (
        dask.config.set(
            {"distributed.scheduler.allowed-failures": 0, "distributed.scheduler.http.routes": []}
        ),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
            memory_limit=0,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def tasks_done(client):
    def count(dask_scheduler):
        return sum(step.finish == "memory" for step in dask_scheduler.transition_log)

    return client.run_on_scheduler(count)


def test_a_cluster_gives_the_serial_features_though_a_worker_is_killed(client, tmp_path):
    study, cache = [*TINY_DEMO[:3], "segmenter=manual"], tmp_path / "cache"
    assert radnet("extract", *study, out=tmp_path / "serial") == 0
    victim = min(client.run(os.getpid).values())
    finished, killed = threading.Event(), threading.Event()

    def kill_while_measuring():
        while not finished.wait(0.01):
            if any(cache.glob("features/*/*/index.json")):
                os.kill(victim, signal.SIGKILL)
                return killed.set()

    threading.Thread(target=kill_while_measuring).start()
    try:
        address = client.scheduler.address
        status = radnet("extract", *study, workers=address, cache=cache, out=tmp_path / "dask")
    finally:
        finished.set()
    assert status == 0 and killed.is_set() and tasks_done(client) >= 3 * 8
    assert read(tmp_path / "dask", "features").equals(read(tmp_path / "serial", "features"))


def test_searches_run_on_the_cluster_of_a_scheduler_file(client, tmp_path, monkeypatch):
    monkeypatch.setattr("radnet.evaluation.validation._WORTH_WORKERS_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "scheduler.json").write_text(json.dumps({"address": client.scheduler.address}))
    table = write_table(tmp_path / "cohort.csv", *planted(60, 4))
    search = ["search=random", "search.trials=2", "inner_folds=2", "validation=cv"]
    before = tasks_done(client)
    assert train_table(table, "dask", *search, "workers=scheduler.json") == 0
    assert tasks_done(client) >= before + 4
    assert train_table(table, "serial", *search) == 0
    assert read(tmp_path / "dask", "predictions").equals(read(tmp_path / "serial", "predictions"))


def test_what_workers_cannot_see_stops_the_run_and_is_named(client, tmp_path):
    items, image = {"P1": 1, "P2": 2}, tmp_path / "t1.nii"

    def unmounted(item, cache):
        raise CaseError("cannot open it") from FileNotFoundError(2, "No such file", str(image))

    with open_runner(str(tmp_path / "cache"), client.scheduler.address, "cpu") as runner:
        assert runner.auxiliary().each("Reading", unmounted, items) == {}
        image.touch()
        with pytest.raises(InputError, match=r"workers cannot open .*t1\.nii"):
            runner.each("Reading", unmounted, items)
        # To a worker on another disk, the file that the run left in its cache is not there.
        (tmp_path / "cache").rename(tmp_path / "moved")
        with pytest.raises(InputError, match="cannot see the cache"):
            runner.each("Reading", lambda item, cache: item, items)
        (tmp_path / "moved").rename(tmp_path / "cache")


def test_a_case_that_kills_every_worker_fails_alone(client, tmp_path):
    def stage(number, cache):
        time.sleep(0.05)
        return os.kill(os.getpid(), signal.SIGKILL) if number == 1 else -number

    with open_runner(str(tmp_path), client.scheduler.address, "cpu") as runner:
        found = runner.each("Negating", stage, {f"P{number}": number for number in range(4)})
    assert found == {"P0": 0, "P2": -2, "P3": -3} and list(runner.failed) == ["P1"]


def test_a_mistyped_count_is_not_taken_for_a_host(tmp_path):
    with (
        pytest.raises(InputError, match="Give a number, auto"),
        open_runner(str(tmp_path), "four", "cpu"),
    ):
        pass
