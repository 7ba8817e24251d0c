import os
import subprocess
import sys

import numpy as np
import pytest

from radnet.features.radiomics import extract_features
from radnet.features.radiomics.filters.patterns import _icosphere
from tests.features.comparison import image_of

# Prints a distance of 5, and how often the kernel came from the disk.
WORKER = """
import numpy as np
from radnet.features.radiomics.kernels.distance import largest_distance as kernel
print(kernel(np.array([[0.0, 0], [3, 4]]), np.full(2, 2.5), np.zeros(2, np.int64)))
print(sum(kernel.stats.cache_hits.values()))
"""


def run_workers(cache, count):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", WORKER]
    workers = [
        subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        for _ in range(count)
    ]
    return sorted(worker.communicate()[0].split() for worker in workers)


def test_parallel_workers_compile_once_and_mend_a_damaged_cache(tmp_path):
    assert run_workers(tmp_path, 3) == [["5.0", "0"], ["5.0", "1"], ["5.0", "1"]]
    (entry,) = tmp_path.rglob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:100])
    assert run_workers(tmp_path, 2) == [["5.0", "0"], ["5.0", "1"]]


def test_kernels_work_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert run_workers(tmp_path / "file", 1) == [["5.0", "0"]]


@pytest.mark.parametrize("seed", range(60))
def test_maximal_correlation_is_the_second_singular_value(seed):
    """On one line of voxels, from noise with a crowded spectrum to a walk with a value near 1."""
    random = np.random.default_rng(seed)
    steps = random.normal(size=random.integers(50, 20_000))
    line = steps + (seed % 3) * 0.1 * steps.cumsum()
    line = np.rint((line - line.min()) / np.ptp(line) * random.integers(2, 300)).astype(np.int32)
    symmetric = bool(seed % 2)
    counts = np.zeros((line.max() + 1,) * 2)
    np.add.at(counts, (line[:-1], line[1:]), 1)
    counts += counts.T * symmetric
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    scaled = counts / np.sqrt(np.outer(counts.sum(axis=1), counts.sum(axis=0)))

    setting = {"binWidth": 1, "minimumROIDimensions": 1, "symmetricalGLCM": symmetric}
    params = {"setting": setting, "featureClass": {"glcm": ["MCC"]}}
    image = line[None, None]
    found = extract_features(image_of(image), image_of(np.ones(image.shape, bool)), params)
    assert found["original_glcm_MCC"] == pytest.approx(np.linalg.svd(scaled)[1][1], rel=1e-6)


@pytest.mark.parametrize("subdivisions", range(5))
@pytest.mark.parametrize("radius", [1.0, 1.5])
def test_the_icosphere_has_trimeshs_vertices_to_the_last_bit(subdivisions, radius):
    expected = pytest.importorskip("trimesh.creation").icosphere(subdivisions, radius).vertices
    assert _icosphere(subdivisions, radius).tobytes() == np.array(expected).tobytes()
