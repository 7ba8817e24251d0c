"""Comparing names, and the headers under which users keep their cases and patients."""

import re
import unicodedata

_NUMBERED = ("id", "ids", "uid", "no", "nr", "num", "number", "code", "key", "identifier")
_PERSONS = ("patient", "subject", "participant", "patienten", "paciente", "person", "individual")
_SHORT_PERSONS = ("pat", "pt", "subj", "sub")
_EXAMINATIONS = ("case", "sample", "scan", "image", "lesion", "nodule", "exam", "study", "record")

# Headers in `compact` form, in order of preference.
PATIENT_HEADERS = (
    *(person + ending for person in (*_PERSONS, *_SHORT_PERSONS) for ending in _NUMBERED),
    *("id" + person for person in _PERSONS),
    *_PERSONS,
    *("patients", "subjects", "subj", "pid", "mrn", "medicalrecordnumber", "usubjid"),
    *("bcrpatientbarcode", "patientname", "subjectname"),
)
CASE_HEADERS = (
    "caseid",
    "id",
    *(thing + ending for thing in _EXAMINATIONS for ending in (*_NUMBERED, "name")),
    *("case", "image", "filename"),
)
ID_HEADERS = frozenset((*CASE_HEADERS, *PATIENT_HEADERS))
_PERSON = "|".join(_PERSONS)
_PATIENT_ID = re.compile(
    rf"\b({_PERSON}) ?({'|'.join(_NUMBERED)}|name|hash)\b(?! of\b)|^anon\w* ({_PERSON})$"
)


def fold(text: str) -> str:
    """Normalise text for comparison: its case, Unicode form, spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def column_key(name: str) -> str:
    """`fold`, with spaces, hyphens and underscores made alike."""
    return re.sub(r"[ _-]+", "_", fold(name))


def compact(name: str) -> str:
    """Only letters and digits, so that "Patient-ID", "PatientID" and "patient.id" are equal."""
    return re.sub(r"[\W_]+", "", fold(name).replace("#", "no"))


def words(name: str) -> list[str]:
    """The words and numbers of a name, in lower case: "ScanDate_2" has scan, date and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", fold(spaced))


def names_patients(header: str) -> bool:
    """Whether it is a usual name for the patient's id, with or without more words around it."""
    return compact(header) in PATIENT_HEADERS or bool(_PATIENT_ID.search(" ".join(words(header))))


def names_ids(header: str) -> bool:
    """Whether it is a usual name for the id of a case or a patient, such as "BraTS19ID"."""
    return compact(header) in ID_HEADERS or words(header)[-1:] == ["id"] or names_patients(header)
