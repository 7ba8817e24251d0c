"""CPU time and peak memory of `radnet train` on a synthetic table of a given size.

python benchmarks/table_scale.py ROWS COLUMNS [model=xgboost ...]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

_FACTORS = 50
_ROWS_AT_ONCE = 250


def write_table(path, rows, columns):
    """Correlated columns, of which about one in fifty differs between the classes."""
    random = np.random.default_rng(0)
    factor_of = random.integers(_FACTORS, size=columns)
    with path.open("w") as file:
        file.write(",".join(["case_id", "outcome", *(f"f{n}" for n in range(columns))]) + "\n")
        for ids in np.array_split(np.arange(rows), 1 + rows // _ROWS_AT_ONCE):
            factors = random.standard_normal((len(ids), _FACTORS))
            factors[:, 0] += 1.5 * (ids % 2)
            values = factors[:, factor_of] + random.standard_normal((len(ids), columns))
            formats = ["c%d", "%d", *["%.4f"] * columns]
            np.savetxt(file, np.c_[ids, ids % 2, values], formats, delimiter=",")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int)
    parser.add_argument("columns", type=int)
    arguments, overrides = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "table.csv")
        write_table(table, arguments.rows, arguments.columns)
        command = [sys.executable, "-m", "radnet", "train", "data=table", f"data.table={table}"]
        settings = ["target=outcome", f"out={folder}/run", "workers=1", "cache=none"]
        subprocess.run([*command, *settings, *overrides], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{arguments.rows:,} x {arguments.columns:,}: {used.ru_utime + used.ru_stime:.0f} s of "
        f"CPU, {used.ru_maxrss / 2**20:.2f} GiB at the peak"
    )


if __name__ == "__main__":
    main()
