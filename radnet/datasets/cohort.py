"""Writing the synthetic cohort."""

from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk

from radnet.datasets import COHORT, NEW_PATIENTS, DemoSettings
from radnet.datasets.head import SITES, draw_head
from radnet.execution.console import progress
from radnet.files import write_csv

_NEW_COUNT = 4


def write_demo(folder: Path, settings: DemoSettings) -> None:
    """Write the cohort, and a few more patients who have neither mask nor outcome."""
    count = settings.patients
    new = folder / NEW_PATIENTS
    with progress("Generating synthetic patients", count + _NEW_COUNT) as advance:
        rows = []
        for index in range(count + _NEW_COUNT):
            known = index < count
            rows.append(_write_patient(folder if known else new, index, settings.seed, known))
            advance()
    write_csv(folder / COHORT, pd.DataFrame(rows[:count]))
    write_csv(new / COHORT, pd.DataFrame(rows[count:]))


def _write_patient(folder: Path, index: int, seed: int, known: bool) -> dict[str, object]:
    random = np.random.default_rng([seed, index])
    case_id, site = f"synthetic-{index + 1:03}", list(SITES)[index % len(SITES)]
    aggression, age = random.normal(), int(np.clip(random.normal(55, 12), 20, 88))
    row: dict[str, object] = {"case_id": case_id, "site": site, "age": age}
    row["sex"] = random.choice(["female", "male"])
    # The images show aggression. Age adds a little, sex nothing, and chance the rest.
    risk = 2.5 * aggression + 0.03 * (age - 55) + random.logistic()
    images = draw_head(aggression, SITES[site], random)
    if known:
        row["grade"] = "high" if risk > 0 else "low"
    else:
        del images["mask"]
    (folder / case_id).mkdir(parents=True)
    for name, image in images.items():
        row[name] = path = f"{case_id}/{name}.nii.gz"
        sitk.WriteImage(image, folder / path)
    return row
