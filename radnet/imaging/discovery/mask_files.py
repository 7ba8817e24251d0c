"""Which of the label maps among a folder's files is a case's mask."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from radnet.cohort.case import Case, Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging import names
from radnet.imaging.brain.quality import MIN_BRAIN_ML
from radnet.imaging.discovery import by_products
from radnet.imaging.discovery.dataset import DatasetJson
from radnet.imaging.formats.reading import CaseReader, read_file, reading
from radnet.imaging.formats.source_files import stem_of
from radnet.imaging.intensity import tissue_threshold

# A brain fills about 8% of a cube of 256 mm. A much smaller mask cannot be one.
_MIN_SHARE_OF_GRID = 0.03
_MIN_SHARE_OF_TISSUE = 0.9


class MaskFiles:
    """The files that are named as masks or lie in a mask folder, grouped by case folder."""

    def __init__(
        self,
        root: Path,
        paths: Sequence[Path],
        stems: Mapping[Path, Collection[str]],
        protocol: Protocol,
    ) -> None:
        self.protocol, self._stems = protocol, stems
        self._files: dict[Path, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        channels = list(protocol.channels)
        for path in paths:
            stem, home = stem_of(path), path.parent
            in_mask_folder = home != root and names.is_mask_folder(home.name)
            if in_mask_folder or names.kind_of(stem) == "mask":
                home = names.case_folder(home.parent if in_mask_folder else home, root, channels)
                scan = by_products.derivation(names.without_mask_words(stem).rstrip("_-. "))
                self._files[home][names.split_name(scan.original, channels)[0]].append(path)

    def assign(self, case: Case, home: Path, identity: str, *, alone: bool) -> Case:
        """The case with the one mask that has its name or, in a folder of its own, any name.

        The only case in a folder also takes a mask that has the folder's name, or none.
        """
        files = self._files.get(home, {})
        if identity in ("", home.name):
            wanted = list(files)
        else:
            wanted = [identity, "", home.name] if alone else [identity]
        named = [path for name in wanted for path in files.get(name, ())]
        found = [path for path in named if self._may_be_lesion(path, case)]
        if len(found) != 1:
            return case
        dataset = DatasetJson.beside(home)
        try:
            choice = dataset.mask_choice(self.protocol) if dataset else None
        except CaseError as error:
            return replace(case, problem=case.problem or str(error))
        return replace(case, mask=Source(found[0], choice))

    def _may_be_lesion(self, path: Path, case: Case) -> bool:
        stem = stem_of(path)
        case_names = [case.case_id, *(stem_of(source.path) for source in case.images.values())]
        if by_products.names_lesion(stem, self.protocol.labels):
            return True
        if by_products.names_anatomy(stem, case_names, self._stems[path.parent]):
            return False
        # A skull stripper's mask can have any name, so its voxels are checked.
        called_mask = "mask" in f"{path.parent.name} {stem}".lower()
        return not called_mask or not is_brain_mask(path, case, self.protocol)


def is_brain_mask(path: Path, case: Case, protocol: Protocol) -> bool:
    """Whether a mask is as large as a brain in a brain study, or holds all of an MRI's tissue."""
    sequences = {c: source for c, source in case.images.items() if protocol.channels[c] == "mr"}
    if not sequences:
        return False
    try:
        with reading(path):
            mask = read_file(path, "mask", None, None)
        inside = mask.array > 0
        count = np.count_nonzero(inside)
        if count < _MIN_SHARE_OF_GRID * inside.size:
            return False
        if protocol.brain and count * mask.grid.voxel_ml >= MIN_BRAIN_ML:
            return True
        with CaseReader() as reader:
            images = (reader.channel(source, name, "mr") for name, source in sequences.items())
            return any(
                inside[image.array > tissue_threshold(image.array)].mean() >= _MIN_SHARE_OF_TISSUE
                for image in images
                if image.grid.matches(mask.grid)
            )
    except CaseError:
        # The file stays with its case, which fails with this same error when it is read.
        return False
