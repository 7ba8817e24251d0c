"""CPU time and peak memory of each command and Python entry point, from a cold start.

python -m benchmarks.commands DATA

Each runs with one worker and an empty cache, on a small and a ten times larger input.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.shipped_weights import read_table


def cost(*arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    _, status, used = os.wait4(subprocess.Popen([sys.executable, *arguments], **quiet).pid, 0)
    # Status 1 is for a nodule that was not found.
    assert os.waitstatus_to_exitcode(status) in ((0, 1) if "-m" in arguments else (0,)), arguments
    return f"{used.ru_utime + used.ru_stime:.1f} s, {used.ru_maxrss / 2**20:.1f} GB"


def main(data, folder):
    nodules = read_table(data / "lung_nodule").sample(frac=1, random_state=0)
    found = {}
    for count in (30, 300):
        table, runs = folder / f"{count}.csv", folder / str(count)
        nodules[:count].drop(columns="mask").to_csv(table, index=False)
        cohort = ["data=lung_nodule", f"data.table={table}"]
        for command, given in {
            "check": cohort,
            "segment": cohort,
            "extract": cohort,
            "train": [*cohort, "deep=none"],
            "predict": [f"checkpoint={runs / 'train'}", f"input={table}"],
        }.items():
            given = [*given, "workers=1", "cache=none", f"out={runs / command}"]
            found.setdefault(command, []).append(cost("-m", "radnet", command, *given))
        call = f"load_model({str(runs / 'train')!r}).predict({str(table)!r}, cache=None)"
        found.setdefault("load_model", []).append(cost("-c", f"import radnet; radnet.{call}"))
    glioma = read_table(data / "glioma").iloc[0]
    for name in ("extract_features", "ith_score"):
        pairs = (nodules.iloc[0][["ct", "mask"]], glioma[["t1c", "mask"]])
        calls = [f"import radnet; radnet.{name}{tuple(pair)!r}" for pair in pairs]
        found[name] = [cost("-c", call) for call in calls]
    for name, costs in found.items():
        print(f"| `{name}` | {' | '.join(costs)} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(name))
