import math

import numpy as np
import pytest

from radnet.features.radiomics import binning, texture
from tests.features import ibsi

AXES = ["morph_pca_maj_axis", "morph_pca_min_axis", "morph_pca_least_axis"]


@pytest.mark.parametrize("force_2d", [False, True])
def test_digital_phantom(shared_data, force_2d):
    phantom = ibsi.read_phantom(shared_data, "digital_phantom")
    found = ibsi.measure(*phantom, {"binWidth": 1, "force2D": force_2d})
    # IBSI divides the covariance of the 74 voxels by 73, and PyRadiomics by 74.
    for tag in AXES:
        found[tag] = (found[tag][0], found[tag][1] * math.sqrt(74 / 73))
    assert len(found) == 144
    assert ibsi.misses(found, ibsi.read_reference(shared_data, "dig_phantom")) == []


@pytest.mark.parametrize(
    ("name", "measure"),
    [("a", ibsi.measure), ("b", ibsi.measure_on_ibsi_grid), ("d", ibsi.measure_on_ibsi_grid)],
)
def test_ct_phantom(shared_data, name, measure):
    found = measure(*ibsi.read_phantom(shared_data, "ct_phantom"), ibsi.CONFIGURATIONS[name])
    assert ibsi.misses(found, ibsi.read_reference(shared_data, f"chest_config_{name}")) == []


def test_configuration_c_differs_only_by_where_the_first_bin_starts(shared_data, monkeypatch):
    def from_air(low, high, settings):
        return binning.bin_edges(np.full_like(low, -1000), high, settings)

    monkeypatch.setattr(texture, "bin_edges", from_air)
    phantom = ibsi.read_phantom(shared_data, "ct_phantom")
    found = ibsi.measure_on_ibsi_grid(*phantom, ibsi.CONFIGURATIONS["c"])
    assert ibsi.misses(found, ibsi.read_reference(shared_data, "chest_config_c")) == []
