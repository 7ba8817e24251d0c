"""Body-weight SUV: activity concentration x weight / the dose, both decayed to one moment."""

import math
from collections.abc import Sequence
from typing import Any, NoReturn

from pydicom import Dataset
from pydicom.valuerep import DA, TM

from radnet.errors import CaseError
from radnet.imaging.dicom.headers import Frame, number, words

DAY = 86_400
# A tracer with a longer half-life, in s, may be imaged on another day, so dates are needed.
_SAME_DAY_HALF_LIFE = 4 * 3600
# A dynamic scan can start this many seconds before its injection.
_EARLY_START = 600
_MAX_HALF_LIVES = 5
_PRIVATE_DECAY_TIMES = ((0x0071, "SIEMENS MED PT", 0x22), (0x0009, "GEMS_PETD_01", 0x0D))
_MASS_TYPES = ("LBM", "LBMJAMES128", "LBMJANMA", "IBW")


def suv_factors(frames: Sequence[Frame], name: str) -> tuple[list[float], list[str]]:
    """What each frame's rescaled values are multiplied by, and notes."""
    first = frames[0]
    corrections = words(first.get("CorrectedImage"))
    if corrections and "ATTN" not in corrections:
        raise CaseError(
            f"{name} is not corrected for attenuation, so it has no SUV. Give the corrected series."
        )
    if "PerFrameFunctionalGroupsSequence" in first.header and not first.get("Units"):
        raise CaseError(
            f"{name} is enhanced (multi-frame) PET, whose SUV radnet does not compute. Export it "
            "as single slices, or give an image that is already in SUV."
        )
    units = first.get("Units") or _refuse_missing(name, "Units")
    suv_type = first.get("SUVType") or ("BSA" if units == "CM2ML" else "BW")
    if (units, suv_type) == ("GML", "BW"):
        return [1.0] * len(frames), ["PET was already in body-weight SUV"]
    notes: list[str] = []
    if (units, suv_type) == ("CM2ML", "BSA") or (units == "GML" and suv_type in _MASS_TYPES):
        factor = _to_body_weight(first, suv_type, name, notes)
        notes.append(f"PET in SUV by {suv_type} was converted to body-weight SUV")
        return [factor] * len(frames), notes
    to_becquerel = [1.0] * len(frames)
    if (units, suv_type) == ("CNTS", "BW") and all(factors := _philips_factors(frames, 0x70531000)):
        return factors, ["PET counts were converted to SUV with Philips's scale factor"]
    if units != "BQML" and not (
        units == "CNTS" and all(to_becquerel := _philips_factors(frames, 0x70531009))
    ):
        raise CaseError(
            f"{name} has the units {units} {first.get('SUVType') or ''}".rstrip()
            + ", from which body-weight SUV cannot be computed. Export it in Bq/ml."
        )
    drug = (first.get("RadiopharmaceuticalInformationSequence") or [Dataset()])[0]
    per_dose = _grams(first, name, notes) / _becquerels(drug, name, notes)
    decay, method = _decay_corrections(frames, drug, name)
    notes.append(f"PET was converted to body-weight SUV, {method}")
    return [per_dose * g * b for g, b in zip(decay, to_becquerel, strict=True)], notes


def _refuse_missing(name: str, keyword: str) -> NoReturn:
    raise CaseError(
        f"{name} has no usable {keyword}, which SUV needs. Export it again with that tag kept, "
        "or give an image that is already in SUV."
    )


def _positive(value: Any, name: str, keyword: str) -> float:
    result = number(value)
    return result if result and result > 0 else _refuse_missing(name, keyword)


def _grams(frame: Frame, name: str, notes: list[str]) -> float:
    weight = _positive(frame.get("PatientWeight"), name, "PatientWeight")
    if weight > 1000:
        notes.append("PatientWeight was read as grams")
        weight /= 1000
    return 1000 * weight if 2 <= weight <= 400 else _refuse_missing(name, "PatientWeight")


def _to_body_weight(frame: Frame, suv_type: str, name: str, notes: list[str]) -> float:
    """The factor from SUV by lean mass, ideal weight or surface area to SUV by body weight."""
    grams = _grams(frame, name, notes)
    height = _positive(frame.get("PatientSize"), name, "PatientSize")
    if height > 3:
        notes.append("PatientSize was read as cm")
    cm = height if height > 3 else 100 * height
    if not 40 <= cm <= 250:
        _refuse_missing(name, "PatientSize")
    if suv_type == "BSA":
        # Du Bois's body surface area, in square cm.
        return grams / (71.84 * (grams / 1000) ** 0.425 * cm**0.725)
    sex = frame.get("PatientSex")
    if sex not in ("M", "F", "O"):
        _refuse_missing(name, "PatientSex")
    male, female = (1000 * kg for kg in _masses(suv_type, grams / 1000, cm))
    mass = {"M": male, "F": female, "O": (male + female) / 2}[sex]
    if mass <= 0:
        raise CaseError(
            f"{name} is in SUV by {suv_type}, whose formula gives no mass for this PatientSize "
            "and PatientWeight. Export it in Bq/ml."
        )
    return grams / mass


def _masses(suv_type: str, kg: float, cm: float) -> tuple[float, float]:
    """Lean or ideal body mass in kg, for a man and for a woman, as DICOM's SUVType defines it."""
    if suv_type == "IBW":
        return 48.0 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)
    if suv_type == "LBMJANMA":
        square_m = (cm / 100) ** 2
        return 9270 * kg / (6680 + 216 * kg / square_m), 9270 * kg / (8780 + 244 * kg / square_m)
    male_factor = 128 if suv_type == "LBMJAMES128" else 120
    return 1.10 * kg - male_factor * (kg / cm) ** 2, 1.07 * kg - 148 * (kg / cm) ** 2


def _becquerels(drug: Dataset, name: str, notes: list[str]) -> float:
    keyword = "RadionuclideTotalDose"
    dose = _positive(drug.get(keyword), name, keyword)
    # A dose under 30 could be in mCi as well as in MBq, so it is refused.
    if 30 <= dose < 10_000:
        notes.append(f"{keyword} was read as MBq")
        dose *= 1e6
    return dose if 1e6 <= dose <= 1e10 else _refuse_missing(name, keyword)


def _philips_factors(frames: Sequence[Frame], tag: int) -> list[float]:
    if "philips" not in str(frames[0].get("Manufacturer")).lower():
        return [0.0]
    return [number(_text(f.header[tag].value)) or 0.0 if tag in f.header else 0.0 for f in frames]


def _text(value: Any) -> str:
    """A private value, which comes as bytes from a file without explicit types."""
    text = value.decode("ascii", "ignore") if isinstance(value, bytes) else str(value)
    return text.strip("\0 ")


def _decay_corrections(
    frames: Sequence[Frame], drug: Dataset, name: str
) -> tuple[list[float], str]:
    """For each frame, the dose at injection over the dose at the moment its values refer to."""
    correction = frames[0].get("DecayCorrection")
    if correction == "ADMIN":
        return [1.0] * len(frames), "already decay-corrected to the injection"
    half_life = _positive(drug.get("RadionuclideHalfLife"), name, "RadionuclideHalfLife")
    clock = _InjectionClock(drug, half_life, name)
    if correction == "START":
        elapsed, source = _start_of_scan(frames, clock)
        times = [elapsed] * len(frames)
        method = f"with {elapsed / 60:.0f} min of decay to {source}"
    elif correction == "NONE":
        times = [clock.acquired(frame) + clock.mean_activity_delay(frame) for frame in frames]
        method = "with each slice decay-corrected from its own acquisition time"
    else:
        _refuse_missing(name, "DecayCorrection")
    if min(times) < -_EARLY_START or max(times) > _MAX_HALF_LIVES * half_life:
        raise CaseError(
            f"{name} was scanned {max(times) / 60:.0f} min after the injection by its headers, "
            f"with a half-life of {half_life / 60:.0f} min. The injection or scan time is wrong; "
            "correct it, or give an image that is already in SUV."
        )
    return [2 ** (time / half_life) for time in times], method


class _InjectionClock:
    """Seconds since the injection.

    Anonymisers often shift some dates and not others, so for a short-lived tracer only the times
    of day count, and a scan at an earlier time than its injection was after midnight.
    """

    def __init__(self, drug: Dataset, half_life: float, name: str) -> None:
        self.half_life, self.name = half_life, name
        self.dated = half_life > _SAME_DAY_HALF_LIFE
        stamp = str(drug.get("RadiopharmaceuticalStartDateTime") or "")
        time = _time_in(stamp) or drug.get("RadiopharmaceuticalStartTime")
        keyword = f"RadiopharmaceuticalStart{'Date' * self.dated}Time"
        self.injection = self._seconds(stamp[:8], time, keyword)

    def since(self, date: Any, time: Any, keyword: str) -> float:
        elapsed = self._seconds(date, time, keyword) - self.injection
        return elapsed if self.dated else (elapsed + _EARLY_START) % DAY - _EARLY_START

    def acquired(self, frame: Frame) -> float:
        date = frame.get("AcquisitionDate") or frame.get("SeriesDate")
        return self.since(date, frame.get("AcquisitionTime"), "AcquisitionTime")

    def mean_activity_delay(self, frame: Frame) -> float:
        """When, after a frame's start, the activity equals its mean over the frame."""
        keyword = "ActualFrameDuration"
        rate = math.log(2) / self.half_life
        decays = rate * _positive(frame.get(keyword), self.name, keyword) / 1000
        return math.log(decays / -math.expm1(-decays)) / rate

    def _seconds(self, date: Any, time: Any, keyword: str) -> float:
        try:
            clock = TM(str(time).replace(":", ""))
            days = DA(str(date)).toordinal() if self.dated else 0
            seconds = clock.second + clock.microsecond / 1e6
        except (ValueError, AttributeError):
            _refuse_missing(self.name, keyword)
        return days * DAY + clock.hour * 3600 + clock.minute * 60 + seconds


def _time_in(stamp: str) -> str:
    """The time of day in a DICOM date-time, without its UTC offset."""
    return stamp[8:].split("+")[0].split("-")[0]


def _start_of_scan(frames: Sequence[Frame], clock: _InjectionClock) -> tuple[float, str]:
    """The time to which the scanner decay-corrected the images, and the source of that time."""
    first = frames[0]
    for group, creator, element in _PRIVATE_DECAY_TIMES:
        try:
            stamp = _text(first.header.get_private_item(group, element, creator).value)
        except KeyError:
            continue
        if len(stamp) >= 14 and stamp[:14].isdecimal():
            date = first.get("SeriesDate") if clock.dated else None
            return clock.since(date, _time_in(stamp), "decay time"), "the maker's own decay time"
    acquired = {frame: clock.acquired(frame) for frame in frames if frame.get("AcquisitionTime")}
    if first.get("SeriesTime") or not acquired:
        series = clock.since(first.get("SeriesDate"), first.get("SeriesTime"), "SeriesTime")
        # A series that was reconstructed again later has the reconstruction's time.
        if not acquired or series <= min(acquired.values()) + 1:
            return series, "the series time"
    earliest = min(acquired, key=acquired.__getitem__)
    reference = earliest.number("FrameReferenceTime")
    if reference is None:
        _refuse_missing(clock.name, "SeriesTime or FrameReferenceTime")
    # GE measures FrameReferenceTime to a frame's start, and others to its mean activity.
    from_start = reference == 0 or str(first.get("Manufacturer")).upper().startswith("GE")
    delay = 0 if from_start else clock.mean_activity_delay(earliest)
    return acquired[earliest] + delay - reference / 1000, "the start that the frame times give"
