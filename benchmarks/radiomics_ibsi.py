"""Print the IBSI tables of docs/radiomics.md.

python -m benchmarks.radiomics_ibsi DATA_FOLDER
"""

import argparse
from pathlib import Path

from tests.features import ibsi


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data

    digital, chest = (ibsi.read_phantom(data, name) for name in ("digital_phantom", "ct_phantom"))
    digital_reference = ibsi.read_reference(data, "dig_phantom")
    runs = {
        "Digital, 3D": (digital_reference, [ibsi.measure(*digital, {"binWidth": 1})]),
        "Digital, 2D": (
            digital_reference,
            [ibsi.measure(*digital, {"binWidth": 1, "force2D": True})],
        ),
    }
    for name, setting in ibsi.CONFIGURATIONS.items():
        runs[f"CT, {name.upper()}"] = (
            ibsi.read_reference(data, f"chest_config_{name}"),
            [ibsi.measure(*chest, setting), ibsi.measure_on_ibsi_grid(*chest, setting)],
        )

    print("| Phantom | Values | Within tolerance | On IBSI's grid |\n|---|---|---|---|")
    for name, (reference, results) in runs.items():
        met = [str(len(found) - len(ibsi.misses(found, reference))) for found in results]
        print(f"| {name} | {len(results[0])} | {' | '.join([*met, ''][:2])} |")
    for name, (reference, results) in runs.items():
        print(
            f"\n{name}, outside tolerance:", *(ibsi.misses(found, reference) for found in results)
        )

    print("\n| Feature | Digital: IBSI | radnet | CT, C: IBSI | radnet | On IBSI's grid |")
    print("|---|---|---|---|---|---|")
    for tag, (name, _) in runs["Digital, 3D"][1][0].items():
        if not tag.endswith("_comb"):
            cells = [cell for run in ("Digital, 3D", "CT, C") for cell in _cells(tag, *runs[run])]
            print(f"| {name} | {' | '.join(cells)} |")


def _cells(tag, reference, results):
    expected, tolerance = reference[tag]
    yield f"{expected:g} ± {tolerance:g}"
    for found in results:
        text = f"{found[tag][1]:.5g}"
        yield f"**{text}**" if tag in ibsi.misses(found, reference) else text


if __name__ == "__main__":
    main()
