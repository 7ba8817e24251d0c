"""The Methods of rings and habitats."""

from collections.abc import Iterator

from radnet.features.extractors import FeatureSettings
from radnet.features.habitats.clusters import CHOICES
from radnet.features.habitats.supervoxels import EDGE
from radnet.report.names import word
from radnet.text import listed


def region_methods(features: FeatureSettings) -> Iterator[str]:
    if rings := features.ring_settings:
        widths = listed(f"{width:g}" for width in rings.widths)
        tissue = "lung, with its vessels," if rings.within == "lung" else "tissue"
        yield (
            f"Radiomic features were also computed in the {tissue} within {widths} mm outside the "
            "lesion's surface, without air outside the body or what had been masked out."
        )
        if rings.limits:
            yield (
                "Because the images were cropped, these rings ended in every case "
                f"{listed(rings.limits)} beyond the lesion's bounding box."
            )
        yield "A ring that the image's edge cut had missing features."
    if fitted := features.fitted_habitats:
        chosen = f", the number from {CHOICES[0]} to {CHOICES[-1]} with the highest silhouette"
        yield (
            f"Each lesion was divided by SLIC into supervoxels of about {EDGE**3} voxels, from the "
            f"intensity of {listed(map(word, fitted.channels))} and the median absolute difference "
            "between neighbouring voxels. The training patients' supervoxels were clustered by "
            f"k-means, without the outcome, into {len(fitted.shares)} habitats"
            f"{chosen * (features.habitats == 'auto')}."
        )
        if fitted.folds:
            yield "A training case's habitats came from centres fitted without its patient."
        yield (
            "Each habitat gave its volume, its share of the lesion and its radiomic features, and "
            "their borders the spatial interaction matrix of Wu et al. (Radiology 2018)."
        )
