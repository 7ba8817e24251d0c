"""The path of one case, from files to a scan and a mask. Training and prediction both take it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import SimpleITK as sitk

from radnet import imaging
from radnet.cache import Cache, make_key, source_key
from radnet.cohort.case import Case, Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.files import file_digest, read_json, write_json
from radnet.imaging import Scan
from radnet.imaging.volume import OWN_LABELS
from radnet.segmentation import Example, Segmenter, perturb
from radnet.segmentation.marks import public_marks

_MASK = "mask.nii.gz"
_REMARKS = "remarks.json"


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a stage has to say about a case. A doubt marks the case `review`."""

    notes: Sequence[str] = ()
    doubts: Sequence[str] = ()


@dataclass(frozen=True)
class Prepared(Result):
    case: Case
    folder: Path
    # A digest of each channel's file, the reference first.
    fingerprints: dict[str, str]
    # The edges of each channel's own voxels, in mm.
    voxels: dict[str, list[float]]

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def marks(self) -> tuple[str, ...]:
        """Digests by which a segmenter knows that it has met this case."""
        paths = ["/".join(source.path.parts[-3:]) for source in self.case.images.values()]
        return *self.fingerprints.values(), *public_marks([self.case.case_id, *paths])

    def scan(self) -> Scan:
        return Scan.load(self.folder)


@dataclass(frozen=True)
class Masked(Result):
    prepared: Prepared
    # The mask, on the user's grid. Features are always measured from this file, so that giving
    # it back to radnet gives the same features.
    path: Path
    automatic: bool
    uncertainty: float | None = None

    @property
    def key(self) -> str:
        return make_key(self.prepared.key, file_digest(self.path))

    def load(self) -> tuple[Scan, sitk.Image]:
        scan = self.prepared.scan()
        # The scan has the grid in full precision; NIfTI rounds it.
        return scan, scan.user_grid.image(sitk.GetArrayFromImage(sitk.ReadImage(self.path)))

    def example(self, fold: int) -> Example:
        fingerprint, *aliases = self.prepared.marks
        return Example(fingerprint, self.load, fold, tuple(aliases))


def prepare(case: Case, protocol: Protocol, cache: Cache) -> Prepared:
    if case.problem:
        raise CaseError(case.problem)
    protocol = protocol.keeping(case.images)
    names = sorted(case.images, key=lambda name: name != protocol.reference)
    fingerprints = {name: fingerprint(name, case.images[name]) for name in names}

    def write(folder: Path) -> None:
        scan = imaging.prepare_scan(case.images, protocol, case.point)
        scan.save(folder)
        doubts = [check.message for check in scan.checks if not check.passed]
        voxels = {name: place.grid.spacing for name, place in scan.placements.items()}
        write_json(folder / _REMARKS, {"notes": scan.notes, "doubts": doubts, "voxels": voxels})

    key = make_key(imaging.VERSION, fingerprints, _for_scans(protocol), case.point)
    folder = cache.folder("scans", key, write)
    return Prepared(case, folder, fingerprints, **read_json(folder / _REMARKS))


def given_mask(prepared: Prepared, protocol: Protocol, cache: Cache) -> Masked:
    source = prepared.case.mask
    if source is None:
        raise CaseError(
            "the table gives no mask, and there is no automatic segmenter. Fill in the mask "
            "column, or train with segmenter=monai."
        )

    def write(folder: Path) -> None:
        mask, notes = imaging.read_labels(
            source, prepared.scan(), protocol.keeping(prepared.voxels)
        )
        _write_mask(mask, folder)
        write_json(folder / _REMARKS, {"notes": notes})

    key = make_key(
        prepared.key, fingerprint("mask", source), protocol.labels, protocol.choose.get("mask")
    )
    folder = cache.folder("given_masks", key, write)
    return Masked(prepared, folder / _MASK, False, **read_json(folder / _REMARKS))


def automatic_mask(prepared: Prepared, segmenter: Segmenter, device: str, cache: Cache) -> Masked:
    def write(folder: Path) -> None:
        drawing = segmenter.segment(prepared.scan(), device)
        _write_mask(drawing.mask, folder)
        uncertainty = None if math.isnan(drawing.uncertainty) else drawing.uncertainty
        write_json(folder / _REMARKS, {"uncertainty": uncertainty, "doubts": drawing.doubts})

    folder = cache.folder("masks", make_key(prepared.key, segmenter.key), write)
    return Masked(prepared, folder / _MASK, True, **read_json(folder / _REMARKS))


def perturbed_mask(
    masked: Masked, protocol: Protocol, shift_mm: float, seed: int, cache: Cache
) -> Masked:
    def write(folder: Path) -> None:
        own_seed = int(masked.key[:8], 16) + seed
        moved = perturb.perturb(
            sitk.ReadImage(masked.path), protocol.written_labels, shift_mm, own_seed
        )
        _write_mask(moved, folder)

    key = make_key(perturb.VERSION, masked.key, protocol.written_labels, shift_mm, seed)
    return replace(masked, path=cache.folder("perturbed_masks", key, write) / _MASK)


def _write_mask(mask: sitk.Image, folder: Path) -> None:
    if not sitk.GetArrayViewFromImage(mask).any():
        raise CaseError("no tumour found. Look at the scan, and give a mask if it has one.")
    # By this stamp a mask with only one tissue is later known not to be a binary one.
    mask.SetMetaData("ITK_FileNotes", OWN_LABELS)
    sitk.WriteImage(mask, folder / _MASK)


def fingerprint(name: str, source: Source) -> str:
    try:
        return source_key(source)
    except OSError as error:
        raise CaseError(
            f"{name}: cannot open {source.path} ({error.strerror}). Paths in a table are relative "
            "to the table's folder."
        ) from error


def _for_scans(protocol: Protocol) -> tuple[object, ...]:
    """The settings that decide a scan, so that a change of regions does not prepare it again."""
    brain = protocol.brain
    if brain and brain.atlas:
        brain = replace(brain, atlas=fingerprint("data.brain.atlas", Source(Path(brain.atlas))))
    choose = {name: protocol.choose.get(name) for name in protocol.channels}
    return protocol.channels, protocol.reference, float(protocol.spacing), brain, choose
