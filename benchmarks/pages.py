"""The size of a case's page, and the CPU time that it adds to `radnet segment`.

python -m benchmarks.pages DATA

Each case is run alone with its own mask, with and without `figures`. All but the page comes
from the cache.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import radnet
from tests.support import located


def cost(case, data, folder):
    seconds, cache = [], folder / "cache"
    for figures in (True, False, True):
        shutil.rmtree(cache / "views", ignore_errors=True)
        start = time.process_time()
        given = {"cache": str(cache), "out": folder / "out", "overwrite": True}
        radnet.segment(case, data=data, segmenter="manual", workers=1, figures=figures, **given)
        seconds.append(time.process_time() - start)
    (page,) = (folder / "out" / "reports").iterdir()
    return page.stat().st_size / 1e6, seconds[2] - seconds[1]


def main(data, folder):
    def read_table(name):
        return located(data / name / "cohort.csv")

    chests = read_table("chest_tumours").filter(["case_id", "ct", "mask"])
    cohorts = {
        "Glioma, four sequences": ("glioma", read_table("glioma")[::4]),
        "Whole chest CT": ("lung_nodule", chests),
        "PET/CT of a sarcoma": ("pet_ct", read_table("sarcoma")[::10]),
        "Crop of a lung nodule": ("lung_nodule", read_table("lung_nodule")[::60]),
    }
    lines = []
    for name, (preset, table) in cohorts.items():
        costs = pd.DataFrame(cost(table[k : k + 1], preset, folder) for k in range(len(table)))
        size, seconds = (f"{one.median():.2f} ({one.max():.2f})" for _, one in costs.items())
        lines.append(f"| {name} | {len(table)} | {size} | {seconds} |")
    print("\n".join(lines))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(name))
