"""Small cohorts of balls, for rings and habitats."""

import numpy as np
import pandas as pd
import SimpleITK as sitk

import radnet

LEAN = {"segmenter": "manual", "features__ith": None, "figures": False, "workers": 1}


def positions(shape, spacing=(1, 1, 1)):
    """Each voxel's (z, y, x) in mm from a point near the middle."""
    middle = (np.array(shape) - 1) / 2 + (0.1, 0.2, 0.3)
    return np.moveaxis((np.moveaxis(np.indices(shape), 0, -1) - middle) * spacing[::-1], -1, 0)


def radii(shape, spacing=(1, 1, 1)):
    return np.linalg.norm(positions(shape, spacing), axis=0)


def write_case(folder, name, spacing=(1, 1, 1), direction=None, **arrays):
    row = {"case_id": name}
    for column, array in arrays.items():
        image = sitk.GetImageFromArray(array.astype(np.uint8 if column == "mask" else np.float32))
        image.SetSpacing([float(edge) for edge in spacing])
        image.SetDirection(np.ravel(np.eye(3) if direction is None else direction).tolist())
        row[column] = str(folder / f"{name}_{column}.nii")
        sitk.WriteImage(image, row[column])
    return row


def voxels(path):
    return sitk.GetArrayFromImage(sitk.ReadImage(path))


def extract(rows, out, **settings):
    """The features, and each case's notes. The masks are in `out`."""
    features = radnet.extract(pd.DataFrame(rows), **LEAN | settings, out=str(out))
    notes = pd.read_csv(out / "cases.csv", index_col="case_id", dtype=str)["notes"].fillna("")
    return features.set_index("case_id"), notes


def train(rows, **settings):
    usual = {"model": "logistic", "deep": "none", "explain": "none", "reproducibility": "none"}
    usual |= {"validation": "cv"}
    return radnet.train(pd.DataFrame(rows), target="outcome", **LEAN | usual | settings)


def auc(results, model="logistic"):
    """In cross-validation, of the model or of a simple model on a part of the features."""
    metrics = results.metrics.query("metric == 'auc'").rename(columns={"value": "auc"})
    rows = pd.concat([metrics, results.tables["reference_models"]]).query("split == 'cv'")
    return rows.set_index("model").loc[model, "auc"]
