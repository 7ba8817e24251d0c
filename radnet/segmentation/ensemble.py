"""What segmenters that are the mean of one network for each fold have in common."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property

from radnet.segmentation import Segmenter

# A scan this many times larger than any in training shows anatomy that the networks never met.
LARGEST_RATIO = 8


class Ensemble(Segmenter, ABC):
    @abstractmethod
    def _split(self) -> list[Segmenter]:
        """Each fold's network as a segmenter of its own."""

    @cached_property
    def alone(self) -> list[Segmenter]:
        return self._split()

    def holding_out(self, marks: Collection[str]) -> Segmenter:
        """Itself or, for a patient whom it was trained on, the network that was not."""
        unseen = [one for one in self.alone if not any(map(one.has_seen, marks))]
        return unseen[0] if 0 < len(unseen) < len(self.alone) else self
