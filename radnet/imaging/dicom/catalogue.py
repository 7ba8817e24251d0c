"""The series in a DICOM folder, and the choice of one for each channel."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from radnet.errors import CaseError
from radnet.imaging import contrast, names
from radnet.imaging.dicom import headers, weighting
from radnet.imaging.dicom.grouping import stack_key, stacks_of
from radnet.imaging.dicom.headers import Frame
from radnet.imaging.dicom.pixels import UNSPECIFIED, other_unit
from radnet.text import first_names

_MODALITIES = {"MR": "mr", "CT": "ct", "PT": "pet"}


@dataclass(eq=False)
class Series:
    """The frames of a DICOM series that make one stack."""

    frames: list[Frame]

    @property
    def first(self) -> Frame:
        return self.frames[0]

    @property
    def modality(self) -> str:
        return _MODALITIES[self.first.header.Modality]

    @property
    def patient(self) -> tuple[str, str]:
        return str(self.first.get("PatientID")), str(self.first.get("PatientName"))

    @property
    def study(self) -> str:
        return str(self.first.get("StudyInstanceUID"))

    @property
    def number(self) -> str:
        return str(self.first.get("SeriesNumber") or "")

    @cached_property
    def description(self) -> str:
        text = self.first.get("SeriesDescription") or self.first.get("ProtocolName") or ""
        return headers.without_identifiers(str(text), self.first.header)

    @cached_property
    def key(self) -> str:
        """A name for a series whose number is missing or shared."""
        orientation = self.first.orientation.round(2).tolist()
        return "s" + headers.digest((stack_key(self.first), orientation))

    @cached_property
    def is_volume(self) -> bool:
        """Whether it is a stack of grey-value slices, and not a localiser or a picture."""
        return len(self.frames) > 1 and self.first.is_anatomy

    @cached_property
    def kind(self) -> str | None:
        """One of names.KINDS, "other", or None when neither description nor tags tell."""
        described = names.kind_of(self.description, self.modality)
        if self.modality == "pet":
            corrections = headers.words(self.first.get("CorrectedImage"))
            corrected = "ATTN" in corrections if corrections else described != "other"
            return "pet" if corrected else "other"
        if self.modality == "ct":
            return "ct" if other_unit(self.first) in (None, UNSPECIFIED) else "other"
        if not weighting.is_structural(self.first):
            return "other"
        timed = weighting.kind_by_timing(self.first)
        kind = "flair" if (described, timed) == ("t2", "flair") else described or timed
        if kind == "t2" and weighting.is_gradient_echo(self.first):
            return "other"
        if kind == "t1":
            # Scanners copy the agent's tag to the series before the injection too.
            stated = contrast.stated_in(self.description)
            given = weighting.had_contrast(self.first) if stated is None else stated
            return "t1c" if given else "t1"
        return kind

    def evidence_against(self, kind: str | None) -> str | None:
        """The reason, if any, why this MR series' tags or description rule out a kind."""
        if self.modality != "mr" or kind is None or self.kind == kind:
            return None
        if self.first.component in ("PHASE", "IMAGINARY"):
            return f"holds {self.first.component.lower()} images"
        if weighting.is_echo_planar(self.first):
            return "is echo-planar"
        if kind == "t1c" and names.denies_contrast(self.description):
            return "is without contrast by its description"
        if kind == "t2" and (
            names.is_t2_star(self.description) or weighting.is_gradient_echo(self.first)
        ):
            return "is a T2*, gradient-echo or echo-planar sequence"
        return None


@dataclass
class Catalogue:
    """The DICOM files among some paths, from their headers alone."""

    series: list[Series] = field(default_factory=list)
    # RTSTRUCT and SEG files.
    masks: list[Path] = field(default_factory=list)
    # Files that are cut short or unreadable, with their series' UID where it could be read.
    damaged: dict[Path, str | None] = field(default_factory=dict)
    # The unreadable files for which permission was denied.
    forbidden: set[Path] = field(default_factory=set)


def catalogue_of(paths: Iterable[Path]) -> Catalogue:
    found = Catalogue()
    keyed = []
    for path in paths:
        try:
            keyed += [(stack_key(frame), frame) for frame in _usable_frames(path, found)]
        except MemoryError:
            raise
        except PermissionError:
            found.damaged[path] = None
            found.forbidden.add(path)
        except Exception:  # pydicom raises many kinds; the file may not be one that is needed
            found.damaged[path] = None
    found.series = [Series(frames) for frames in stacks_of(keyed)]
    found.series.sort(key=lambda series: (series.number.zfill(12), series.key))
    return found


def _usable_frames(path: Path, found: Catalogue) -> list[Frame]:
    if not headers.is_dicom(path):
        if path.suffix.lower() in (".dcm", ".ima"):
            found.damaged[path] = None
        return []
    header = headers.read_header(path)
    modality = header.get("Modality")
    if modality in ("RTSTRUCT", "SEG"):
        found.masks.append(path)
        return []
    frames = headers.frames_of(path, header) if modality in _MODALITIES else []
    located = [frame for frame in frames if frame.located]
    if headers.is_image(header) and (not frames or len(located) < len(frames)):
        found.damaged[path] = header.get("SeriesInstanceUID")
    return located


def choice_for(series: Series, among: Sequence[Series]) -> str:
    """The text that selects this series: its number if that is unique, and otherwise its key."""
    unique = series.number.isdecimal() and sum(s.number == series.number for s in among) == 1
    return series.number if unique else series.key


def describe(shown: Sequence[Series], among: Sequence[Series]) -> str:
    lines = [
        f"{choice_for(s, among)} ({s.modality.upper()} {s.description!r}, {len(s.frames)} slices)"
        for s in shown
    ]
    return first_names(lines, 20)


def candidates(found: Sequence[Series], channel: str, modality: str | None) -> list[Series]:
    """The series that the rules allow for a channel. Originals come before reformats."""
    volumes = [s for s in found if s.is_volume and modality in (None, s.modality)]
    kind = names.channel_kind(channel, modality)
    if kind is None:
        matches = [s for s in volumes if names.mentions(s.description, channel)]
    else:
        matches = [s for s in volumes if s.kind == kind]
    return [s for s in matches if "DERIVED" not in s.first.image_type] or matches


def pick_series(
    found: Sequence[Series], name: str, channel: str, modality: str | None, choice: str | None
) -> Series:
    """The one series that the choice, or else the rules, give for a channel."""
    if len({series.patient for series in found}) > 1:
        raise CaseError(
            f"{name} holds images of more than one patient. Give each patient a folder."
        )
    if choice is None:
        matches = candidates(found, channel, modality)
        finding = f"{len(matches) or 'no'} series that could be {channel}"
    else:
        named = {s: (s.number, s.key, s.description) for s in found}
        matches = names.match_choice(choice, named)
        usable = [s for s in matches if s.is_volume and modality in (None, s.modality)]
        matches = usable or matches
        finding = f"{len(matches) or 'no'} series called {choice!r}"
    if len(matches) != 1:
        raise CaseError(
            f"{name} has {finding}. Choose among {describe(matches or found, found)} by number or "
            f"description, as +data.choose.{channel}=... or as {name}::... in a table."
        )
    return matches[0]
