"""What an MR image's tags say about its weighting and its contrast agent."""

from radnet.imaging import contrast
from radnet.imaging.dicom.headers import Frame, words

_FRAME_TYPE = "MRImageFrameTypeSequence"
_NOT_STRUCTURAL = {"DIFFUSION", "PERFUSION", "FLOW_ENCODED", "TOF", "TAGGING", "T2_STAR"}


def is_structural(frame: Frame) -> bool:
    """Whether it is a magnitude image, and not echo-planar, diffusion-weighted or the like."""
    return (
        frame.component == "MAGNITUDE"
        and not is_echo_planar(frame)
        and frame.get("AcquisitionContrast", _FRAME_TYPE) not in _NOT_STRUCTURAL
    )


def is_echo_planar(frame: Frame) -> bool:
    classic = "EP" in words(frame.get("ScanningSequence"))
    return classic or frame.get("EchoPlanarPulseSequence") == "YES"


def is_gradient_echo(frame: Frame) -> bool:
    """Whether it has no spin echo, without which a long echo time gives T2* and not T2."""
    sequence = words(frame.get("ScanningSequence"))
    return (
        ("GR" in sequence and "SE" not in sequence)
        or frame.get("EchoPulseSequence") == "GRADIENT"
        or frame.get("AcquisitionContrast", _FRAME_TYPE) == "T2_STAR"
    )


def kind_by_timing(frame: Frame) -> str | None:
    """The usual ranges of repetition, echo and inversion times, in ms."""
    repetition = frame.number("RepetitionTime", "MRTimingAndRelatedParametersSequence")
    echo = frame.number("EchoTime") or frame.number("EffectiveEchoTime", "MREchoSequence")
    inversion = frame.number("InversionTime") or frame.number(
        "InversionTimes", "MRModifierSequence"
    )
    if not repetition or not echo:
        return None
    if echo >= 70 and repetition >= 2000:
        return "t2" if not inversion else "flair" if inversion >= 1500 else None
    if inversion:
        return "t1" if echo <= 30 and 400 <= inversion <= 1300 else None
    return "t1" if repetition <= 900 and echo <= (10 if is_gradient_echo(frame) else 30) else None


def had_contrast(frame: Frame) -> bool:
    """Whether the tags name an agent. An enhanced file also says whether it had been given yet."""
    if given := frame.get("ContrastBolusAgentAdministered", "ContrastBolusUsageSequence"):
        return bool(given == "YES")
    agent = str(frame.get("ContrastBolusAgent") or "").strip()
    if agent.lower() in ("", "n", "0", "-", "na", "n/a", "nein", "kein", "keine"):
        return bool(frame.get("ContrastBolusAgentSequence"))
    return contrast.stated_in(agent) is not False
