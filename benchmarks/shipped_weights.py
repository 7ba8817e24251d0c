"""The figures in the shipped segmenters' model cards.

    python -m benchmarks.shipped_weights DATA OUT [PART ...]

The parts are glioma, raw, nodules, chests, pasted, page, start_sarcoma and start_glioma.

The weights were trained on these same cases. radnet recognises each and takes the one network that
did not see that patient, so the figures are cross-validated unless their title says otherwise.
"""

import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from benchmarks.train_shipped import COHORTS, NETWORK, read_table, run
from radnet.cohort.case import Case, Source
from radnet.execution.cache import Cache
from radnet.imaging import read_image
from radnet.pipeline.stages import PreparedScan, prepare
from radnet.segmentation import UNetSegmenter
from radnet.segmentation.ensemble import public_fingerprints
from radnet.segmentation.lungs import find_lungs
from radnet.shipped import shipped_model
from tests.imaging import dicom_files, studies

SEQUENCES = ("t1", "t1c", "t2", "flair")
SUBSETS = (SEQUENCES, ("t1c",), ("t1c", "flair"), ("flair",))
GLIOMA_REGIONS = {"wt": (1, 2, 4), "tc": (1, 4), "et": (4,)}
POINT = ["point_x", "point_y", "point_z"]


def segment(preset: str, table: pd.DataFrame, out: Path, *overrides: str) -> pd.DataFrame:
    run("segment", preset, table, out, *overrides)
    return pd.read_csv(out / "cases.csv")


def describe(title: str, cases: pd.DataFrame) -> None:
    dice = cases.filter(regex="^dice_")
    print(f"\n{title}: {cases['status'].value_counts().to_dict()}")
    print(cases.filter(regex="dice_|hd95_").agg(["mean", "median", "count"]).T.round(3))
    found = cases.assign(dice=dice.mean(axis=1)).dropna(subset="mask_uncertainty")
    ranked = spearmanr(found["mask_uncertainty"], found["dice"]).statistic
    print(f"Spearman of uncertainty with mean Dice: {ranked:.2f}")
    quarters = found.groupby(pd.qcut(found["mask_uncertainty"], 4), observed=True)["dice"]
    print(quarters.mean().round(2))
    unsure = found["message"].str.contains("unsure", na=False).rename("marked")
    print(found.groupby(unsure)["dice"].agg(["mean", "count", lambda dice: (dice < 0.6).sum()]))


def volume_ml(path: Path, labels: tuple[int, ...]) -> float:
    if not Path(path).exists():
        return 0
    mask = sitk.ReadImage(path)
    return (
        np.isin(sitk.GetArrayViewFromImage(mask), labels).sum() * np.prod(mask.GetSpacing()) / 1000
    )


def volume_errors(table: pd.DataFrame, out: Path) -> None:
    """How much larger the masks are than the references."""
    for region, labels in GLIOMA_REGIONS.items():
        true = np.array([volume_ml(path, labels) for path in table["mask"]])
        found = np.array(
            [volume_ml(out / "masks" / f"{k}.nii.gz", labels) for k in table["case_id"]]
        )
        errors = found[true > 0] / true[true > 0] - 1
        print(
            f"Volume of {region}: median {np.median(errors):+.0%}, of the sum "
            f"{found.sum() / true.sum() - 1:+.0%}, {np.sum(abs(errors) > 0.5)} off by over half"
        )


def off_centre(table: pd.DataFrame, out: Path) -> pd.DataFrame:
    """Each crop with the margin cut to one voxel on one side of each axis."""
    out.mkdir(parents=True, exist_ok=True)
    random, table = np.random.default_rng(0), table.copy()
    for row in table.itertuples():
        where = np.argwhere(sitk.GetArrayFromImage(sitk.ReadImage(row.mask)))[:, ::-1]
        box = [
            slice(max(0, int(low) - 1), None) if random.random() < 0.5 else slice(int(high) + 2)
            for low, high in zip(where.min(axis=0), where.max(axis=0), strict=True)
        ]
        for column in ("ct", "mask"):
            path = out.absolute() / f"{row.case_id}_{column}.nii.gz"
            sitk.WriteImage(sitk.ReadImage(getattr(row, column))[box], path)
            table.loc[row.Index, column] = str(path)
    return table


def glioma(data: Path, out: Path) -> None:
    table = read_table(*(data / folder for folder in COHORTS["glioma"]))
    for subset in SUBSETS:
        fewer, folder = (
            table.drop(columns=list(set(SEQUENCES) - set(subset))),
            out / "_".join(subset),
        )
        describe(" + ".join(subset), segment("glioma", fewer, folder))
        volume_errors(table, folder)


def raw_studies(table: pd.DataFrame, channels: tuple[str, ...], out: Path) -> pd.DataFrame:
    """Synthetic raw studies of real patients: moved, with 5 mm slices, bias, noise and a skull."""
    rows = []
    for seed, row in enumerate(table.itertuples()):
        (own := out.absolute().with_suffix(".scans") / row.case_id).mkdir(
            parents=True, exist_ok=True
        )
        patient, random = Path(row.mask).parent, np.random.default_rng(seed)
        sources, _ = studies.raw_study(patient, own, random, channels, reference_mm=5.0)
        rows.append({"case_id": row.case_id, "mask": row.mask, **sources})
    return pd.DataFrame(rows)


def raw(data: Path, out: Path) -> None:
    table = read_table(data / "glioma")
    for title, chosen, channels in (
        ("Raw lower-grade gliomas, no T2", table[table["grade"] == "LGG"], ("t1", "t1c", "flair")),
        ("Raw glioblastomas, T1c and FLAIR", table[table["grade"] == "GBM"], ("t1c", "flair")),
    ):
        folder = out / f"raw_{'_'.join(channels)}"
        cases = segment("glioma", raw_studies(chosen, channels, folder), folder)
        describe(f"{title} (synthetic)", cases)
        volume_errors(chosen, folder)


def nodules(data: Path, out: Path) -> None:
    table = read_table(data / "lung_nodule")
    cases = segment("lung_nodule", table, out / "nodules")
    describe("Nodules", cases)
    sizes = pd.cut(table["diameter_mm"], [0, 6, 10, 20, 100])
    for groups in (sizes, table["texture"]):
        print(cases["dice_nodule"].groupby(groups, observed=True).agg(["mean", "count"]).round(2))
    moved = off_centre(table, out / "crops")
    describe("Off-centre nodules", segment("lung_nodule", moved, out / "off_centre"))


def whole_chests(data: Path, out: Path) -> pd.DataFrame:
    """The two chests of training, and the one that no network saw, each with a point."""
    out.mkdir(parents=True, exist_ok=True)
    tumour = sitk.ReadImage(data / "chest" / "mask.nii.gz") == 2
    sitk.WriteImage(tumour, mask := out.absolute() / "LUNG1-001_mask.nii.gz")
    middle = np.argwhere(sitk.GetArrayViewFromImage(tumour)).mean(axis=0)[::-1]
    unseen = {"case_id": "LUNG1-001", "ct": data.absolute() / "chest" / "ct.nii.gz", "mask": mask}
    unseen |= dict(zip(POINT, tumour.TransformContinuousIndexToPhysicalPoint(middle), strict=True))
    table = pd.concat(
        [read_table(data / "chest_tumours"), pd.DataFrame([unseen])], ignore_index=True
    )
    return table.drop(columns="patient_id")


def chests(data: Path, out: Path) -> None:
    table = whole_chests(data, out)
    for row in table[:2].itertuples():
        # With another voxel it is not recognised, and so gets the networks that saw it too.
        ct = read_image(Source(Path(row.ct)))
        sitk.WriteImage(ct + 1, path := out.absolute() / f"{row.case_id}_changed.nii.gz")
        table.loc[len(table)] = table.loc[row.Index]
        table.loc[len(table) - 1, ["case_id", "ct"]] = f"{row.case_id} trained on", path
    columns = ["case_id", "status", "dice_nodule", "mask_uncertainty", "notes"]
    for name, given in (("with_a_point", table), ("searched", table.drop(columns=POINT))):
        cases = segment("lung_nodule", given, out / name)
        cases["notes"] = cases["notes"].str.extract("(held them out)")
        print(f"\n{name}\n{cases[columns].round(2).to_string()}")
    print(pd.read_csv(out / "searched" / "lesions.csv").round(2).to_string())


def pasted(data: Path, out: Path) -> None:
    """Synthetic: real nodules in the lungs of the 1 mm chest, for a network that saw neither."""
    protocol, random = studies.protocol(["ct"], labels={"nodule": (1,)}), np.random.default_rng(0)
    segmenter = UNetSegmenter.load(shipped_model("lung_nodule") / "segmenter", protocol)
    cache, table = Cache(out / "cache"), read_table(data / "lung_nodule")

    def prepared(case_id: str, path: str | Path) -> PreparedScan:
        return prepare(Case(case_id, {"ct": Source(Path(path))}), protocol, cache)

    chest = prepared("chest", data / "chest_tumours" / "R01-001_ct.nii.gz")
    network, scan = segmenter.holding_out(chest.identifiers), chest.scan()
    unseen = [not any(map(network.has_seen, public_fingerprints([k]))) for k in table["case_id"]]
    lungs = np.argwhere(find_lungs(scan.channels["ct"]).share_on(scan.grid) > 0.5)
    rows = []
    for _, some in table[unseen].sample(90, random_state=0).groupby(np.arange(90) // 15):
        hu, places = scan.array()[0], []
        for row in some.itertuples():
            crop = prepared(row.case_id, row.ct).scan()
            inside = studies.voxels(crop.from_user_grid(sitk.ReadImage(row.mask))) > 0
            while True:
                place = lungs[random.integers(len(lungs))]
                corner = place - np.argwhere(inside).mean(axis=0).astype(int)
                box = tuple(map(slice, corner, corner + inside.shape))
                apart = all(np.linalg.norm(place - other) > 50 for other in places)
                if apart and hu[box].shape == inside.shape:
                    break
            rim = ndimage.binary_dilation(inside)
            hu[box][rim] = np.maximum(hu[box], crop.array()[0])[rim]
            places.append(place)
        host = replace(scan, channels={"ct": scan.like(hu)})
        found = [host.at(one.point).point for one in network.find_lesions(host, "cpu")]
        nearest = cdist(places, found).min(axis=1)
        rows.append(some.assign(found=nearest < some["diameter_mm"] / 2 + 2))
    nodules = pd.concat(rows)
    for groups in (pd.cut(nodules["diameter_mm"], [0, 6, 10, 100]), nodules["texture"]):
        print(nodules["found"].groupby(groups, observed=True).agg(["sum", "count"]))


def page(data: Path, out: Path) -> None:
    """The 1 mm chest as a DICOM series of 512 x 512 pixels, to its page, in a new process."""
    ct = sitk.DICOMOrient(sitk.ReadImage(data / "chest_tumours" / "R01-001_ct.nii.gz"), "LPS")
    pixel_mm, (x, y, z) = max(ct.GetSize()[:2]) / 512, ct.GetOrigin()
    grid = sitk.Image([512, 512, ct.GetDepth()], sitk.sitkInt16)
    grid.SetOrigin((x, y, z))
    grid.SetSpacing((pixel_mm, pixel_mm, 1))
    hu = sitk.GetArrayFromImage(sitk.Resample(ct, grid, defaultPixelValue=-1024))
    slices = dicom_files.series(
        (hu + 1024).clip(0),
        positions=[(x, y, z + k) for k in range(len(hu))],
        PixelSpacing=[round(pixel_mm, 6)] * 2,
        SliceThickness=1,
    )
    folder = out / "dicom" / "chest"
    shutil.rmtree(folder, ignore_errors=True)
    given = [f"input={dicom_files.write(folder, slices)}", f"out={out / 'page'}", "overwrite=true"]
    command = [sys.executable, "-m", "radnet", "predict", "checkpoint=lung_nodule", "cache=none"]
    began = time.perf_counter()
    subprocess.run([*command, *given], check=True)
    print(f"\n{len(hu)} slices to the page: {time.perf_counter() - began:.0f} s")
    print(pd.read_csv(out / "page" / "lesions.csv").round(2).to_string())


def compare_starts(
    preset: str, name: str, table: pd.DataFrame, out: Path, study: list[str], options: list[str]
) -> None:
    """The shipped weights, the same network from nothing, and that going on from those weights."""
    trained = ["segmenter=monai", "segmenter.steps=300"]
    network = [f"segmenter.{key}={value}" for key, value in NETWORK.items()]
    for title, overrides in (
        ("shipped", [f"segmenter={name}"]),
        ("continued", [*trained, f"segmenter.start={name}"]),
        ("from_nothing", [*trained, *network, *options]),
    ):
        cases = segment(preset, table, out / f"{name}_{title}", *study, *overrides)
        dice = cases[table["split"].to_numpy() == "test"].filter(regex="^dice_").mean()
        print(f"\n{name}, {title}: {dice.round(3).to_dict()}", flush=True)


def start_sarcoma(data: Path, out: Path) -> None:
    """Five masks of soft-tissue sarcomas in CT, and 26 other patients to score on.

    The learning rate was chosen on the first 25 patients, so none of them is scored.
    """
    table = read_table(data / "sarcoma")[["case_id", "ct", "mask"]].drop(range(5, 25))
    table["split"] = np.where(table.index < 5, "train", "test")
    study = ["data.spacing=2", "data.networks.segmenter_spacing=4"]
    compare_starts("ct_lesion", "lung_nodule", table, out, study, ["segmenter.soft_tissue=true"])


def start_glioma(data: Path, out: Path) -> None:
    """Five masks of synthetic raw studies with T1c and FLAIR, and 15 other patients to score on."""
    table = raw_studies(read_table(data / "glioma"), ("t1c", "flair"), out / "raw_t1c_flair")
    table["split"] = np.where(table.index % 4 == 0, "train", "test")
    study = ["data.channels.t1=null", "data.channels.t2=null"]
    options = ["segmenter.symmetry=true", "segmenter.refine=true"]
    compare_starts("glioma", "glioma", table, out, study, options)


if __name__ == "__main__":
    every = glioma, raw, nodules, chests, pasted, page, start_sarcoma, start_glioma
    parts = {one.__name__: one for one in every}
    for name in sys.argv[3:] or parts:
        parts[name](Path(sys.argv[1]), Path(sys.argv[2]))
