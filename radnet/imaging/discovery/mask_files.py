"""Which of the label maps among a folder's files is a case's mask."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from radnet.cohort.case import Case, Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging import names
from radnet.imaging.discovery import by_products
from radnet.imaging.discovery.brain_masks import is_brain_mask
from radnet.imaging.discovery.dataset import Dataset
from radnet.imaging.formats.source_files import stem_of


class MaskFiles:
    """The files that are named as masks or lie in a folder of masks, by their case's folder."""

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
            sorted_away = home != root and names.is_mask_folder(home.name)
            if sorted_away or names.kind_of(stem) == "mask":
                home = names.home_of(home.parent if sorted_away else home, root, channels)
                scan = by_products.derivation(names.without_mask_words(stem).rstrip("_-. "))
                self._files[home][names.split_name(scan.original, channels)[0]].append(path)

    def given_to(self, case: Case, home: Path, identity: str, *, alone: bool) -> Case:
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
        dataset = Dataset.beside(home)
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
        # Skull strippers let the user name their mask, so only its voxels can tell.
        called_mask = "mask" in f"{path.parent.name} {stem}".lower()
        return not called_mask or not is_brain_mask(path, case, self.protocol)
