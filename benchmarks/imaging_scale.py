"""CPU time and peak memory at ten times the usual size, on synthetic inputs and one thread.

python benchmarks/imaging_scale.py [ct] [point] [dicom] [cases] [features]

Each job runs in a process of its own, so that its peak is its own. It needs Linux, 5 GB of memory
and 2 GB of temporary space.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radnet.cohort.case import Source
from radnet.cohort.predictors import choose_predictors
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.sheet import read_sheet
from radnet.cohort.table import read_cohort
from radnet.features.radiomics import extract_regions, load_params
from radnet.imaging import Scan, prepare_scan, read_labels

CT = Protocol({"ct": "ct"}, "ct", 1.0, {"lesion": (1,)}, {"lesion": ("lesion",)})
SHAPE, SPACING = (1000, 512, 512), (0.7, 0.7, 0.625)
LESION = (500, 256, 200)


def megabytes(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


@contextmanager
def step(job, name):
    # This resets the process's peak.
    Path("/proc/self/clear_refs").write_text("5")
    start = time.process_time()
    yield
    seconds = time.process_time() - start
    print(f"| {job} | {name} | {seconds:.2f} | {megabytes('VmHWM'):,.0f} |", flush=True)


def slices():
    """A noisy cylinder in air, with a scanner's padding in the corners."""
    radius = np.hypot(*(np.indices(SHAPE[1:]) - 255.5))
    plain = np.select([radius > 256, radius > 200], [-3024, -1000], 40)
    noise = np.random.default_rng(0).integers(-30, 30, (16, *SHAPE[1:]))
    planes = (plain + noise * (radius <= 256)).astype(np.int16)
    return [planes[k % 16] for k in range(SHAPE[0])]


def write_images(folder):
    mask = np.zeros(SHAPE, np.uint8)
    box = tuple(slice(at - 20, at + 21) for at in LESION)
    mask[box] = np.linalg.norm(np.indices((41, 41, 41)) - 20, axis=0) < 20
    for name, array in (("ct.nii", np.stack(slices())), ("mask.nii.gz", mask)):
        image = sitk.GetImageFromArray(array)
        image.SetSpacing(SPACING)
        sitk.WriteImage(image, folder / name)


def write_dicom(folder):
    from tests.imaging.dicom_files import series

    (folder / "dicom").mkdir()
    positions = [(0, 0, k * SPACING[2]) for k in range(SHAPE[0])]
    tags = {
        "PixelSpacing": list(SPACING[:2]),
        "SliceThickness": SPACING[2],
        "RescaleIntercept": -3024,
    }
    for k, image in enumerate(series([p + 3024 for p in slices()], "CT", positions, **tags)):
        image.save_as(folder / "dicom" / f"{k}.dcm", enforce_file_format=True)


def scan_job(job, folder):
    import radnet.features.radiomics.engine  # noqa: F401

    point = None if job == "ct" else tuple((np.array(LESION[::-1]) * SPACING).tolist())
    source = Source(folder / ("dicom" if job == "dicom" else "ct.nii"))
    with step(job, "Read and prepare"):
        scan = prepare_scan({"ct": source}, CT, point)
    if job == "dicom":
        return
    with step(job, "Save and load the scan"):
        scan.save(folder / job)
        del scan
        scan = Scan.load(folder / job)
    with step(job, "Read the mask"):
        mask, _ = read_labels(Source(folder / "mask.nii.gz"), scan, CT)
    with step(job, "107 features"):
        region = scan.from_user_grid(mask)
        extract_regions(scan.channels["ct"], {"lesion": region}, load_params(None))
    del mask
    with step(job, "Mask back to the user's grid"):
        scan.to_user_grid(region, labels=True)


def write_tables(folder):
    rows = [
        f"c{n},p{n // 2},s{n % 9},scans/{n}.nii.gz,masks/{n}.nii.gz,{n % 70},{n % 2}"
        for n in range(5000)
    ]
    (folder / "cases.csv").write_text("\n".join(["case_id,patient_id,site,ct,mask,age,y", *rows]))
    random = np.random.default_rng(0)
    numbers = np.array([f"{value:.6g}" for value in random.normal(size=100_000)], object)
    with (folder / "features.csv").open("w") as file:
        print("case_id,y", *(f"f{n}" for n in range(10_000)), sep=",", file=file)
        for n in range(5000):
            print(f"c{n},{n % 2},{','.join(random.choice(numbers, 10_000))}", file=file)


def table_job(job, folder):
    protocol, clinical = (CT, ["age"]) if job == "cases" else (None, [])
    with step(job, "Read the table"):
        sheet = read_sheet(folder / f"{job}.csv")
        read_cohort(sheet, protocol, choose_predictors(sheet, protocol, ["y"], clinical).numeric)


JOBS = {
    "ct": (write_images, scan_job),
    "point": (write_images, scan_job),
    "dicom": (write_dicom, scan_job),
    "cases": (write_tables, table_job),
    "features": (write_tables, table_job),
}


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    jobs = parser.parse_args().jobs or list(JOBS)
    print("| Job | Step | CPU, s | Peak MB |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for write in dict.fromkeys(JOBS[job][0] for job in jobs):
            alone(write, Path(folder))
        for job in jobs:
            alone(JOBS[job][1], job, Path(folder))


if __name__ == "__main__":
    main()
