"""Accuracy of reading, registration and skull stripping, and how often each quality check fires.

    python benchmarks/imaging_accuracy.py [dicom] [registration] [heads] [clean] [faults] [motion]

With no argument it runs every part. RADNET_TEST_DATA names the folder of public data.
"""

import csv
import os
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radnet.cohort.case import Case, Source
from radnet.imaging import inspect_case, prepare_scan, read_image, read_labels
from radnet.imaging.checks.quality import image_checks
from radnet.imaging.grid import Grid
from radnet.imaging.volume import Volume
from tests.imaging import studies
from tests.imaging.degraded import BRAIN_FAULTS, shaken_and_stripped
from tests.imaging.studies import dice, failed, glioma_protocol, glioma_sources, voxels

DATA = Path(os.environ.get("RADNET_TEST_DATA", "../shared/data"))
CT = studies.protocol(["ct"])
MOVED = ("t1", "t2", "flair")


def patients(cohort="glioma"):
    return sorted(path for path in (DATA / cohort).iterdir() if path.is_dir())


def dicom(work):
    for archive in (DATA / "dicom").glob("*.zip"):
        zipfile.ZipFile(archive).extractall(work / archive.stem)

    def mask_in(folder):
        return voxels(read_labels(Source(folder), prepare_scan({"ct": Source(folder)}, CT), CT)[0])

    ibsi, phantom = work / "ibsi_ct_rtstruct", DATA / "ibsi" / "ct_phantom"
    differing = np.sum(voxels(read_image(ibsi)) != voxels(phantom / "image.nii.gz"))
    overlap = dice(mask_in(ibsi), voxels(phantom / "mask.nii.gz"))
    print(f"IBSI CT: {differing} voxels differ; RTSTRUCT Dice {overlap:.6f}")
    expected = sitk.ReadImage(DATA / "sarcoma" / "STS_001" / "pet.nii.gz")
    suv = read_image(work / "sts_001_pet_rtstruct")
    suv = voxels(sitk.Resample(suv, expected, interpolator=sitk.sitkNearestNeighbor))
    hot = voxels(expected) > 2
    print(f"PET: at most {np.abs(suv[hot] / voxels(expected)[hot] - 1).max():.2%} off over SUV 2")
    liver = work / "liver_ct_seg"
    print(f"SEG: {np.sum(mask_in(liver) != voxels(liver / 'liver_seg.nrrd'))} voxels differ")


def raw_studies(work, title, chosen, **how):
    errors, marks, overlaps, sharpness = [], [], [], []
    for seed, patient in enumerate(chosen, start=100):
        sources, moves = studies.raw_study(patient, work, np.random.default_rng(seed), **how)
        scan = prepare_scan(sources, glioma_protocol())
        brain = sitk.ReadImage(glioma_sources(patient)["t1c"].path)
        for name in MOVED:
            apart = studies.distances(scan.placements[name].transform, moves[name], brain)
            errors.append((apart.mean(), apart.max()))
            if apart.mean() > 1:
                print(f"  {patient.name} {name}: {apart.mean():.2f} mm")
        marks += [f"{patient.name} {c.channel} {c.name}" for c in scan.checks if not c.passed]
        sharpness += [check.value for check in scan.checks if check.name == "registration"]
        truth = sitk.Resample(brain, scan.channels["t1c"], interpolator=sitk.sitkNearestNeighbor)
        overlaps.append(dice(voxels(scan.channels["t1c"]), voxels(truth)))
    mean, furthest = np.transpose(errors)
    print(
        f"{title}: {len(mean)} registrations, error {mean.mean():.2f} mm, worst {mean.max():.2f}, "
        f"{np.sum(mean > 1)} over 1; worst voxel {furthest.max():.2f}, {np.sum(furthest > 1)} "
        f"over 1; least sharpness {min(sharpness):.2f}; brain Dice {np.mean(overlaps):.3f}, "
        f"worst {min(overlaps):.3f}; marks: {marks}"
    )


def registration(work):
    raw_studies(work, "Stripped, T1c at 1 mm", patients(), skull=False)
    raw_studies(work, "Stripped, T1c at 5 mm", patients(), skull=False, reference_mm=5.0)


def heads(work):
    for title, mm in (("as it is", None), ("5 mm slices, bias, noise", 5.0)):
        head = sitk.ReadImage(studies.TEMPLATES / "ch2.nii.gz")
        if mm:
            head = studies.acquired(
                head, np.eye(4), np.random.default_rng(0), (1, 1, mm), noise=0.04
            )
        scan = prepare_scan({"t1": studies.saved(head, work / "t1.nii")}, glioma_protocol(["t1"]))
        truth = sitk.ReadImage(studies.TEMPLATES / "ch2bet.nii.gz")
        mask = sitk.Resample(scan.channels["t1"] != 0, truth, interpolator=sitk.sitkNearestNeighbor)
        print(f"ch2, {title}: Dice {dice(voxels(mask), voxels(truth)):.3f}; marks: {failed(scan)}")
    raw_studies(work, "With a drawn skull and noise", patients()[1::3])


def clean(work):
    pet_ct = studies.protocol(["ct", "pet"], 2.5)
    for cohort, protocol in (
        ("glioma", glioma_protocol()),
        ("glioma_2021", glioma_protocol()),
        ("glioma", glioma_protocol(["t1c"])),
        ("glioma_2021", glioma_protocol(["t1c"])),
        ("lung_nodule", CT),
        ("chest_tumours", CT),
        ("sarcoma", pet_ct),
        ("awkward/ghosting_false_alarm", studies.protocol(["t1"], 2.0)),
    ):
        folder = DATA / cohort
        with (folder / "cohort.csv").open() as file:
            cases = [
                Case(
                    row["case_id"],
                    {name: Source(folder / row[name]) for name in protocol.channels},
                    Source(folder / row["mask"]) if "mask" in row else None,
                )
                for row in csv.DictReader(file)
            ]
        start = time.process_time()
        for case in cases:
            inspect_case(case, protocol)
        inspected = time.process_time()
        checks = {case.case_id: prepare_scan(case.images, protocol).checks for case in cases}
        print(
            f"{cohort} ({', '.join(protocol.channels)}): {len(cases)} cases inspected in "
            f"{inspected - start:.1f} and prepared in {time.process_time() - inspected:.1f} CPU s"
        )
        values = defaultdict(list)
        for case_id, found in checks.items():
            for check in found:
                values[check.name, check.threshold].append(check.value)
                if not check.passed:
                    print(f"  marked: {case_id} {check.message}")
        for (name, threshold), found in values.items():
            print(f"  {name} ({threshold:g}): {min(found):.3g} to {max(found):.3g}")


def faults(work):
    fired, marked = defaultdict(int), defaultdict(int)
    for seed, patient in enumerate(patients()):
        images = {name: sitk.ReadImage(s.path) for name, s in glioma_sources(patient).items()}
        for fault, (check, degrade) in BRAIN_FAULTS.items():
            degraded = degrade(images, np.random.default_rng(seed))
            sources = {n: studies.saved(image, work / f"{n}.nii") for n, image in degraded.items()}
            protocol = glioma_protocol(list(sources))
            # These need no brain mask.
            quick = check in ("motion", "slice_thickness")
            found = failed(
                inspect_case(Case("a", sources), protocol)
                if quick
                else prepare_scan(sources, protocol)
            )
            fired[fault] += check in found
            marked[fault] += bool(found)
    for fault, (check, _) in BRAIN_FAULTS.items():
        print(
            f"{fault}: {check} fired on {fired[fault]} of {len(patients())}, any on {marked[fault]}"
        )


def motion(work):
    """Every sequence of every glioma: as it is, in two harmless forms, and with motion."""
    changes = {
        "as it is": lambda image, _: image,
        "resampled from 5 mm sagittal slices": lambda image, _: studies.reformatted(image),
        "cropped to 90 x 90 mm": lambda image, _: image[75:165, 75:165],
        "1.5 mm of motion": lambda image, random: shaken_and_stripped(image, random, 1.5),
        "3 mm of motion": shaken_and_stripped,
    }
    values, random = defaultdict(list), np.random.default_rng(1000)
    for patient in patients() + patients("glioma_2021"):
        for source in glioma_sources(patient).values():
            image = sitk.ReadImage(source.path)
            for title, change in changes.items():
                changed = change(image, random)
                checks = image_checks(Volume(voxels(changed), Grid.of(changed)), "a", "mr")
                values[title] += [check for check in checks if check.name == "motion"]
    for title, checks in values.items():
        found = [check.value for check in checks]
        fired = sum(not check.passed for check in checks)
        print(f"{title}: fired on {fired} of {len(found)}; {min(found):.4f} to {max(found):.4f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (dicom, registration, heads, clean, faults, motion)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
