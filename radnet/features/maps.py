"""`features.maps`: radiomic features as images, for each channel and region."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import SimpleITK as sitk

from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.features import radiomics
from radnet.features.extractors import Extractor, FeatureSettings, Measured, Regions
from radnet.features.radiomics.maps import Parts, RegionMaps, choose_maps, feature_maps


@dataclass
class MeasuredMaps(Measured):
    """`maps` has each region's numbered voxels, which move to the user's grid as labels do."""

    regions: dict[str, RegionMaps] = field(default_factory=dict)


@dataclass(frozen=True)
class FeatureMaps(Extractor):
    name, version = "feature_maps", (1, radiomics.VERSION)
    params: dict[str, Any]
    chosen: dict[str, Parts]

    @property
    def resamples(self) -> bool:
        return bool(self.params["setting"].get("resampledPixelSpacing"))

    @property
    def is_blank_outside(self) -> bool:
        """Whether a map is 0 or NaN outside its region, as an overlay must be."""
        return not abs(float(self.params.get("voxelSetting", {}).get("initValue", 0))) > 0

    def measure(self, image: sitk.Image, regions: Regions) -> MeasuredMaps:
        params, found = radiomics.load_params(self.params), MeasuredMaps()
        for name in self.regions:
            own = found.regions[name] = feature_maps(image, regions[name], params, self.chosen)
            found.notes += [f"{name}: a map is missing, as {note}" for note in own.notes]
            if own.numbers is not None:
                found.maps[name] = own.numbers
        return found


def map_extractors(
    settings: FeatureSettings, protocol: Protocol, wanted: Sequence[str] | None
) -> list[FeatureMaps]:
    """`wanted=None` is every feature of parameters that have a voxelSetting."""
    jobs = []
    for channel, modality in protocol.channels.items():
        params = radiomics.load_params(settings.radiomics[modality])
        if names := ["*"] * bool(params.voxels) if wanted is None else wanted:
            regions, chosen = settings.measured(protocol), choose_maps(names, params)
            jobs.append(FeatureMaps(channel, regions, params.to_dict(), chosen))
    if jobs and settings.engine != "radnet":
        raise InputError(
            "Feature maps are computed by features.engine=radnet, with PyRadiomics' values. Give "
            "that, or features.maps=[] for none."
        )
    return jobs
