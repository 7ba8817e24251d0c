"""Which of the label maps among a folder's files is a case's mask."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from radnet.cohort.case import Case, Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging import names
from radnet.imaging.discovery.dataset import Dataset
from radnet.imaging.source_files import stem_of

# Masks of these are no lesion's.
_ANATOMY = re.compile(r"(brain|head|body|lungs?|skull)[\W_]?(mask|seg)|dseg|ptv|ctv", re.IGNORECASE)


class MaskFiles:
    """The files that are named as masks or lie in a folder of masks, by their case's folder."""

    def __init__(self, root: Path, paths: Sequence[Path], protocol: Protocol) -> None:
        self.protocol = protocol
        self._files: dict[Path, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
        channels = list(protocol.channels)
        for path in paths:
            stem, home = stem_of(path), path.parent
            sorted_away = home != root and names.is_mask_folder(home.name)
            if (sorted_away or names.kind_of(stem) == "mask") and not _ANATOMY.search(stem):
                home = names.home_of(home.parent if sorted_away else home, root, channels)
                identity = names.split_name(names.without_mask_words(stem), channels)[0]
                self._files[home][identity].append(path)

    def given_to(self, case: Case, home: Path, identity: str) -> Case:
        """The case with the one mask that has its name or, in a folder of its own, any name."""
        files = self._files.get(home, {})
        own_folder = identity in ("", home.name)
        found = (
            [p for group in files.values() for p in group] if own_folder else files.get(identity)
        )
        if not found or len(found) > 1:
            return case
        dataset = Dataset.beside(home)
        try:
            choice = dataset.mask_choice(self.protocol) if dataset else None
        except CaseError as error:
            return replace(case, problem=case.problem or str(error))
        return replace(case, mask=Source(found[0], choice))
