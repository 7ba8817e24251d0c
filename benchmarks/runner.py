"""What the cache and the runner cost, in CPU time.

python benchmarks/runner.py cases 5000
python benchmarks/runner.py hits ../shared/data/glioma/cohort.csv
"""

import resource
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from radnet.cohort.reading.sheet import read_sheet
from radnet.cohort.table import read_cohort
from radnet.execution import cache
from radnet.execution.runner import open_runner
from radnet.features.extractors import extractors
from radnet.pipeline import cohorts
from radnet.pipeline.masks import given_masks
from radnet.pipeline.measurement import MeasurementPlan, Measurements
from radnet.settings.compose import compose, parse_settings

FEATURES, PATIENTS = 1200, 2


def cases(count: str) -> None:
    """A stage that does nothing but keep and return 1,200 named numbers for each case."""

    def stage(number: int, store: cache.Cache) -> Measurements:
        values = store.value("made", cache.make_key(number), lambda: [number + 0.5] * FEATURES)
        names = (f"t1c.wt.wavelet-LLH_glszm_Feature{index}" for index in range(FEATURES))
        return Measurements(dict(zip(names, values, strict=True)), {}, None)

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    with open_runner(None, 1, "cpu") as runner:
        for name in ("cold", "warm"):
            start = time.process_time()
            runner.each(name, stage, {str(number): number for number in range(int(count))})
            print(f"{name}: {(time.process_time() - start) / int(count) * 1e3:.1f} ms a case")
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(f"memory: {grown / int(count):.0f} kB a case")


def hits(table: str) -> None:
    """A glioma study with given masks, from its files to its features."""
    settings = parse_settings("train", compose("train", ["data=glioma", f"data.table={table}"]))
    protocol = settings.data.protocol()
    cohort = read_cohort(read_sheet(Path(table)), protocol, {})
    cohort = cohort.subset(cohort.ids[:PATIENTS])
    plan = MeasurementPlan(
        protocol, extractors(settings.features.resolved(protocol), protocol, None)
    )
    with tempfile.TemporaryDirectory() as folder, open_runner(folder, 1, "cpu") as runner:
        for name in ("cold", "warm"):
            start = time.process_time()
            masks = given_masks(runner, cohorts.prepare_scans(runner, cohort, protocol), protocol)
            cohorts.measure_cases(runner, masks, plan)
            print(f"{name}: {(time.process_time() - start) / PATIENTS * 1e3:.0f} ms a case")
        start = time.process_time()
        assert all(cache._is_whole(entry.parent) for entry in Path(folder).rglob("index.json"))
        print(f"of which checking entries: {(time.process_time() - start) / PATIENTS * 1e3:.0f} ms")


if __name__ == "__main__":
    # The work stays in this process, whose CPU time is what is measured.
    with mock.patch("radnet.execution.runner.can_start_worker", lambda: False):
        {"cases": cases, "hits": hits}[sys.argv[1]](sys.argv[2])
