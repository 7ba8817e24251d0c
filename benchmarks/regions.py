"""What rings and habitats cost, and what they add on the public cohorts.

python -m benchmarks.regions spheres
python -m benchmarks.regions speed DATA_FOLDER
python -m benchmarks.regions nodules DATA_FOLDER
python -m benchmarks.regions sarcomas DATA_FOLDER
"""

import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import SimpleITK as sitk
from threadpoolctl import threadpool_limits

import radnet
from radnet.cohort.reading.sheet import read_sheet
from radnet.cohort.table import read_cohort
from radnet.execution.cache import Cache
from radnet.execution.console import quiet
from radnet.execution.runner import open_runner
from radnet.features.extractors import extractors
from radnet.pipeline import cohorts
from radnet.pipeline.masks import given_masks
from radnet.pipeline.measurement import MeasurementPlan, OpenCase, measure
from radnet.pipeline.regions import fit_regions
from radnet.settings.compose import compose, parse_settings

LEAN = {"segmenter": "manual", "deep": "none", "explain": "none", "figures": False, "workers": 1}
GROUPS = {
    "lesion": ("radiomics", "ith", "presence"),
    "lesion without ITH": ("radiomics", "presence"),
    "rings": ("rings",),
    "habitats": ("habitats",),
}
COHORTS = ("glioma", "glioma", 20), ("pet_ct", "sarcoma", 20), ("lung_nodule", "lung_nodule", 100)


def spheres() -> None:
    """The error of rings' volumes around spheres of 10 to 20 mm radius, in random places."""
    grids = (1, 1, 1), (0.7, 0.7, 2.5), (1, 1, 3), (1, 1, 5), (0.7, 0.7, 5), (2.5, 2.5, 2.5)
    random, rows = np.random.default_rng(7), []
    with tempfile.TemporaryDirectory() as folder:
        for number, edges in enumerate(grids * 20):
            steps, radius = np.array(edges[::-1]), random.uniform(10, 20)
            index = np.moveaxis(np.indices((64 / steps).astype(int)), 0, -1)
            inside = np.linalg.norm(index * steps - random.uniform(27, 32, 3), axis=-1) < radius
            row = {"case_id": f"c{number}", "grid": str(edges), "radius": radius}
            for name, array in {"ct": random.normal(0, 20, inside.shape), "mask": inside}.items():
                image = sitk.GetImageFromArray(array.astype(np.int16))
                image.SetSpacing([float(edge) for edge in edges])
                row[name] = f"{folder}/{number}{name}.nii"
                sitk.WriteImage(image, row[name])
            rows.append(row)
        table = pd.DataFrame(rows)
        for spacing in (1, None):
            how = {"data__spacing": spacing, "features__rings": [3, 5], "features__ith": None}
            found = radnet.extract(table, data="ct_lesion", segmenter="manual", cache=None, **how)
            errors = pd.concat(
                found[f"ct.ring{width}.original_shape_VoxelVolume"]
                / (4 / 3 * np.pi * ((table["radius"] + width) ** 3 - table["radius"] ** 3))
                - 1
                for width in (3, 5)
            )
            print(f"data.spacing={spacing}")
            close = "within 5%", lambda one: (one.abs() < 0.05).mean()
            print(errors.groupby(table["grid"]).agg(["mean", "min", "max", close]))


def speed(data: Path) -> None:
    """CPU time for each case from an empty cache, with reading its scan and writing its masks."""
    for preset, folder, count in COHORTS:
        words = [f"data={preset}", "features.rings=[3,5]", "features.habitats=3"]
        settings = parse_settings("extract", compose("extract", words))
        protocol = settings.protocol()
        cohort = read_cohort(read_sheet(data / folder / "cohort.csv"), protocol, {})
        cohort = cohort.subset(cohort.ids[:count])
        with open_runner("auto", 1, "cpu") as runner:
            masks = given_masks(runner, cohorts.prepare_scans(runner, cohort, protocol), protocol)
            features = settings.features.resolved(protocol)
            features, _ = fit_regions(runner, masks, features, protocol, cohort.patients)
        plan = MeasurementPlan(protocol, extractors(features, protocol, None))
        seconds = {}
        for group, names in GROUPS.items():
            own = replace(plan, extractors=[one for one in plan.extractors if one.name in names])
            cases = list(masks.values())
            rings = features.ring_settings if group == "rings" else None
            seconds[group] = np.array([_timed(one, own, rings) for one in (cases[0], *cases)][1:])
        medians = ", ".join(f"{name} {np.median(one):.3f} s" for name, one in seconds.items())
        print(f"{folder}, median of {count}: {medians}")
        for other in ("lesion", "lesion without ITH"):
            print(f"  rings / {other}: {seconds['rings'].sum() / seconds[other].sum():.2f}")
        print(f"  habitats take {seconds['habitats'].max():.2f} s at most")


def _timed(masked, plan, rings) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        if rings:
            # Training first looks how much room each case has.
            OpenCase(masked, plan.protocol, Cache(Path(folder))).room(rings)
        measure(masked, plan, Cache(Path(folder)))
        return time.process_time() - start


def nodules(data: Path) -> None:
    table = data / "lung_nodule" / "cohort.csv"
    _added("rings", table, range(3), data="lung_nodule", features__rings=[3, 5])


def sarcomas(data: Path) -> None:
    table, target = data / "sarcoma" / "cohort.csv", "lung_metastasis"
    _added("habitats", table, range(10), data="pet_ct", target=target, features__habitats=3)


def _added(group: str, table: Path, seeds: range, **settings) -> None:
    """The default model with and without a group, cross-validated on the same folds."""
    parts = {"incremental__parts": [group], "incremental__refit_primary": True}
    found = []
    for seed in seeds:
        own = {"seed": seed, "reproducibility": "none" if seed else "default"}
        results = radnet.train(table, validation="cv", **LEAN, **parts, **settings, **own)
        tables = results.tables
        aucs = pd.concat([results.metrics, tables["part_metrics"]]).query("metric == 'auc'")
        found.append(aucs.set_index("model")["value"])
        if not seed:
            print(*results.warnings, aucs, tables["incremental"], sep="\n")
            icc = tables["icc"].set_index("feature")["icc"]
            print(tables.get("habitats"), icc.filter(regex=r"\d\.share$"), sep="\n")
            print("Median ICC:", icc.groupby(icc.index.str.split(".").str[1]).median().to_dict())
    print(pd.DataFrame(found).agg(["mean", "min", "max"]))


if __name__ == "__main__":
    pd.set_option("display.width", 200, "display.max_columns", None, "display.precision", 3)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    # The work stays in this process, whose CPU time is what is measured.
    in_process = mock.patch("radnet.execution.runner.can_start_worker", lambda: False)
    with in_process, threadpool_limits(1), quiet(), warnings.catch_warnings(action="ignore"):
        runs = {run.__name__: run for run in (spheres, speed, nodules, sarcomas)}
        runs[sys.argv[1]](*map(Path, sys.argv[2:]))
