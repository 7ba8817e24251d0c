"""The path of one case, from files to a scan and a mask. Training and prediction both take it."""

import functools
import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk

from radnet import imaging
from radnet.cohort.case import Case, Lesion, Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, NoLesionError, NothingAtPointError
from radnet.execution.cache import Cache, make_key
from radnet.execution.runner import StageResult
from radnet.files import file_digest, read_json, write_json
from radnet.imaging import Scan
from radnet.imaging.formats.source_files import is_image_file
from radnet.imaging.grid import Grid
from radnet.imaging.point import BOX_MM, LARGEST_BOX_MM
from radnet.imaging.volume import OWN_LABELS
from radnet.segmentation import Example, Segmentation, Segmenter, perturb
from radnet.segmentation.ensemble import public_fingerprints

_MASK = "mask.nii.gz"
_AS_DRAWN = "as_drawn.mha"
_NOTES = "remarks.json"
# An automatic mask that comes nearer than this to the side of its box may go on beyond it.
_BOX_MARGIN_MM = 12
# A search's find with less confidence than this is to be reviewed.
_SURE = 0.95
MaskOrigin = Literal["automatic", "given", "corrected"]


@dataclass(frozen=True)
class PreparedScan(StageResult):
    case: Case
    protocol: Protocol
    folder: Path
    # A digest of each channel's file, the reference first.
    fingerprints: dict[str, str]
    # The edges of each channel's own voxels, in mm.
    voxels: dict[str, list[float]]
    # By these an image is recognised in another file format.
    signatures: dict[str, list[float]]

    @property
    def key(self) -> str:
        return self.folder.name

    @property
    def identifiers(self) -> tuple[str, ...]:
        """Digests by which a model or a segmenter recognises one of its training cases."""
        paths = ["/".join(source.path.parts[-3:]) for source in self.case.images.values()]
        # These outlast a change of file format.
        voxels = [make_key([round(x, 6) + 0.0 for x in one]) for one in self.signatures.values()]
        return (
            *self.fingerprints.values(),
            *voxels,
            *public_fingerprints([self.case.case_id, *paths]),
        )

    def scan(self) -> Scan:
        return Scan.load(self.folder)


@dataclass(frozen=True)
class MaskedScan(StageResult):
    prepared: PreparedScan
    # The mask, on the user's grid. Features are always measured from this file, so that giving
    # it back to radnet gives the same features.
    path: Path
    source: MaskOrigin
    volume_ml: float
    # By region.
    volumes_ml: dict[str, float]
    uncertainty: float | None = None
    # Where a whole scan was searched: what was found, the index lesion first.
    lesions: tuple[Lesion, ...] = ()
    # A mask that came on another grid, for features that are measured on each image's own.
    as_drawn: Path | None = None

    @property
    def automatic(self) -> bool:
        return self.source == "automatic"

    @property
    def key(self) -> str:
        files = filter(None, (self.path, self.as_drawn))
        return make_key(self.prepared.key, *map(file_digest, files))

    def load(self) -> tuple[Scan, sitk.Image]:
        scan = self.prepared.scan()
        # The scan has the grid in full precision; NIfTI rounds it.
        return scan, scan.user_grid.image(sitk.GetArrayFromImage(sitk.ReadImage(self.path)))

    def example(self, fold: int) -> Example:
        fingerprint, *aliases = self.prepared.identifiers
        return Example(fingerprint, self.load, fold, tuple(aliases))


def prepare(case: Case, protocol: Protocol, cache: Cache, box_mm: float = BOX_MM) -> PreparedScan:
    if case.problem:
        raise CaseError(case.problem)
    protocol = protocol.keeping(case.images)
    names = sorted(case.images, key=lambda name: name != protocol.reference)
    fingerprints = {name: fingerprint(name, case.images[name]) for name in names}

    def write(folder: Path) -> None:
        scan = imaging.prepare_scan(case.images, protocol, case.point, box_mm)
        scan.save(folder)
        warnings = [check.message for check in scan.checks if not check.passed]
        voxels = {name: place.grid.spacing for name, place in scan.placements.items()}
        signatures = {name: place.signature for name, place in scan.placements.items()}
        found = {"notes": scan.notes, "warnings": warnings}
        write_json(folder / _NOTES, found | {"voxels": voxels, "signatures": signatures})

    versions = imaging.VERSION, imaging.READING_VERSION
    key = make_key(versions, fingerprints, _for_scans(protocol), case.point, box_mm)
    folder = cache.folder("prepared_scans", key, write)
    return PreparedScan(case, protocol, folder, fingerprints, **read_json(folder / _NOTES))


def given_mask(
    prepared: PreparedScan, protocol: Protocol, cache: Cache, corrected: bool = False
) -> MaskedScan:
    """The mask in the table's column `mask`, or `corrected_mask`."""
    source = prepared.case.corrected_mask if corrected else prepared.case.mask
    if source is None:
        raise CaseError(
            "the table gives no mask, and there is no automatic segmenter. Fill in the mask "
            "column, or train with segmenter=monai."
        )
    if corrected and is_image_file(source.path):
        # It is an edited copy of radnet's mask, so it has the protocol's labels already.
        protocol = replace(
            protocol, choose={k: v for k, v in protocol.choose.items() if k != "mask"}
        )

    def write(folder: Path) -> None:
        scan, own = prepared.scan(), protocol.keeping(prepared.voxels)
        mask, notes = imaging.read_labels(source, scan, own)
        _write_mask(mask, folder, notes=notes, box_mm=scan.box_needed(mask))
        if protocol.own_grid and (drawn := imaging.labels_as_drawn(source, scan, own)):
            sitk.WriteImage(drawn, folder / _AS_DRAWN, useCompression=True)

    reading = protocol.labels, protocol.choose.get("mask"), protocol.own_grid
    digest = fingerprint("corrected_mask" if corrected else "mask", source)
    folder = cache.folder("given_masks", make_key(prepared.key, digest, reading), write)
    return _masked(prepared, folder, "corrected" if corrected else "given", cache)


def automatic_mask(
    prepared: PreparedScan, segmenter: Segmenter, device: str, cache: Cache, lesion: int = 0
) -> MaskedScan:
    """Where a whole scan is searched, `lesion` is the rank of the one to segment, from 0."""
    key, opened = make_key(prepared.key, segmenter.key), functools.cache(prepared.scan)

    def search() -> list[dict[str, Any]] | None:
        found = segmenter.find_lesions(opened(), device)
        return found if found is None else [asdict(one) for one in found]

    listed = None if prepared.case.point else cache.value("lesions", key, search)
    if listed == []:
        raise NoLesionError("no lesion was found. If you see one, give a point in it.")
    lesions = tuple(Lesion(**one | {"point": tuple(one["point"])}) for one in listed or ())

    def write(folder: Path) -> None:
        if prepared.case.point:
            found, box_mm = _in_growing_box(prepared, segmenter, device, cache)
        else:
            scan = opened().at(lesions[lesion].point) if lesions else opened()
            found, box_mm = segmenter.segment(scan, device), BOX_MM
        uncertainty = None if math.isnan(found.uncertainty) else found.uncertainty
        warnings = list(found.warnings)
        if lesions and (confidence := lesions[lesion].confidence) < _SURE:
            warnings.append(
                f"the search is unsure that this is a lesion (confidence {confidence:.2f})"
            )
        _write_mask(found.mask, folder, uncertainty=uncertainty, warnings=warnings, box_mm=box_mm)

    folder = cache.folder("automatic_masks", make_key(key, lesion), write)
    return replace(_masked(prepared, folder, "automatic", cache), lesions=lesions)


def _in_growing_box(
    prepared: PreparedScan, segmenter: Segmenter, device: str, cache: Cache
) -> tuple[Segmentation, float]:
    """The lesion at the case's point, and the edge of the box that it took to hold it."""
    scan, box_mm = prepared.scan(), BOX_MM
    while True:
        try:
            found = segmenter.segment(scan, device)
            if box_mm >= min(scan.box_needed(found.mask, _BOX_MARGIN_MM), LARGEST_BOX_MM):
                return found, box_mm
        except NothingAtPointError:
            # A tumour that fills the first box may be seen only with its surroundings.
            if box_mm > BOX_MM:
                raise
        box_mm *= 2
        scan = prepare(prepared.case, prepared.protocol, cache, box_mm).scan()


def _masked(prepared: PreparedScan, folder: Path, source: MaskOrigin, cache: Cache) -> MaskedScan:
    facts = read_json(folder / _NOTES)
    if (box_mm := facts.pop("box_mm")) > BOX_MM:
        prepared = prepare(prepared.case, prepared.protocol, cache, box_mm)
        facts["notes"] = [*facts.get("notes", ()), f"the box grew to {box_mm:g} mm for the lesion"]
    as_drawn = folder / _AS_DRAWN if (folder / _AS_DRAWN).exists() else None
    volumes = _region_volumes(folder / _MASK, prepared.protocol, cache)
    return MaskedScan(
        prepared, folder / _MASK, source, volumes_ml=volumes, as_drawn=as_drawn, **facts
    )


def _region_volumes(path: Path, protocol: Protocol, cache: Cache) -> dict[str, float]:
    """In ml, from the voxels of the mask as it is written."""
    regions = {region: protocol.region_labels(region) for region in protocol.regions}

    def count() -> dict[str, float]:
        mask = sitk.ReadImage(path)
        labels, voxel_ml = sitk.GetArrayViewFromImage(mask), Grid.of(mask).voxel_ml
        inside = labels[labels > 0]
        return {name: int(np.isin(inside, own).sum()) * voxel_ml for name, own in regions.items()}

    return cache.value("volumes", make_key(file_digest(path), regions), count)


def perturbed_mask(
    masked: MaskedScan, protocol: Protocol, shift_mm: float, seed: int, cache: Cache
) -> MaskedScan:
    def write(folder: Path) -> None:
        own_seed = int(masked.key[:8], 16) + seed
        moved = perturb.perturb(
            sitk.ReadImage(masked.path), protocol.written_labels, shift_mm, own_seed
        )
        _write_mask(moved, folder)

    key = make_key(perturb.VERSION, masked.key, protocol.written_labels, shift_mm, seed)
    return replace(masked, path=cache.folder("perturbed_masks", key, write) / _MASK, as_drawn=None)


def _write_mask(mask: sitk.Image, folder: Path, **facts: Any) -> None:
    if not (voxels := np.count_nonzero(sitk.GetArrayViewFromImage(mask))):
        raise CaseError("no tumour found. Look at the scan, and give a mask if it has one.")
    # By this stamp a mask with only one tissue is later known not to be a binary one.
    mask.SetMetaData("ITK_FileNotes", OWN_LABELS)
    sitk.WriteImage(mask, folder / _MASK)
    write_json(folder / _NOTES, facts | {"volume_ml": voxels * Grid.of(mask).voxel_ml})


def fingerprint(name: str, source: Source) -> str:
    """A digest of every file that the reader opens, whatever their names and dates."""
    try:
        digests = [file_digest(path) for path in imaging.files_read(source.path)]
    except OSError as error:
        raise CaseError(
            f"{name}: cannot open {error.filename or source.path} ({error.strerror}). Paths in a "
            "table are relative to its folder, and those in a DataFrame to the working directory."
        ) from error
    # DICOM files say where their slices lie, so their order does not matter.
    return make_key(sorted(digests) if source.path.is_dir() else digests, source.choice)


def _for_scans(protocol: Protocol) -> tuple[object, ...]:
    """The settings that decide a scan, so that a change of regions does not prepare it again."""
    brain = protocol.brain
    if brain and brain.atlas:
        brain = replace(brain, atlas=fingerprint("data.brain.atlas", Source(Path(brain.atlas))))
    choose = {name: protocol.choose.get(name) for name in protocol.channels}
    return protocol.channels, protocol.reference, float(protocol.spacing), brain, choose
