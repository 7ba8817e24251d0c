"""METRICS (Kocak et al., Insights into Imaging 2024), answered as far as a run can show."""

from collections.abc import Iterator
from dataclasses import dataclass

from radnet.cohort.split import TRAIN
from radnet.evaluation.tables import ALL_FEATURES, SITE_ALONE
from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.report.data import ReportData
from radnet.text import counted, listed

YES, NO, AUTHOR, NOT_APPLICABLE = "Yes", "Not in this run", "For the author", "Not applicable"
# Each item's topic and its published weight.
ITEMS = (
    ("A reporting guideline was followed", 0.0368),
    ("Eligibility gives a representative sample", 0.0735),
    ("A sound, well defined reference standard", 0.0919),
    ("Several centres", 0.0438),
    ("Imaging as in clinical practice", 0.0292),
    ("Acquisition parameters are given", 0.0438),
    ("Time from imaging to the reference standard", 0.0292),
    ("Segmentation is described", 0.0337),
    ("Automatic masks are evaluated", 0.0225),
    ("Test masks are from one reader or automatic", 0.0112),
    ("Preprocessing is suitable and described", 0.0622),
    ("Standardised extraction software", 0.0311),
    ("Extraction settings are given", 0.0415),
    ("Unstable features are removed", 0.0200),
    ("Redundant features are removed", 0.0200),
    ("The number of features suits the sample", 0.0300),
    ("End-to-end deep learning is tested for robustness", 0.0200),
    ("Data are split properly", 0.0599),
    ("Confounders are dealt with", 0.0300),
    ("Metrics suit the task", 0.0352),
    ("Uncertainty is given", 0.0234),
    ("Calibration is assessed", 0.0176),
    ("One image type, or proof that more are better", 0.0117),
    ("Comparison with a method without radiomics", 0.0293),
    ("Comparison with a simple model", 0.0176),
    ("Internal test", 0.0375),
    ("External test", 0.0749),
    ("Data are shared", 0.0075),
    ("Code is shared", 0.0075),
    ("The model is shared", 0.0075),
)
_WITHOUT_RADIOMICS = ("clinical alone", "mask volume alone", "mask diameter alone")


@dataclass(frozen=True)
class Answer:
    verdict: str = AUTHOR
    evidence: str = ""
    # The key of the report's section that shows it.
    section: str | None = None


def answers(report: ReportData) -> list[Answer]:
    """One for each of `ITEMS`. What needs judgement, or facts from outside, is the author's."""
    found: dict[int, Answer] = {}
    for part in (_sources, _images, _features, _design, _comparisons, _testing):
        found |= dict(part(report))
    return [found.get(number, Answer()) for number in range(1, len(ITEMS) + 1)]


Answers = Iterator[tuple[int, Answer]]


def _sources(report: ReportData) -> Answers:
    if (sites := report.samples.sites.nunique()) > 1:
        yield 4, Answer(AUTHOR, f"The table has {sites} sites. Yes, if they are institutions.")
    if "features" in report.tables:
        yield 28, Answer(AUTHOR, "Publish features.csv, once it is de-identified.", "files")
    if report.methods.validation:
        yield 29, Answer(AUTHOR, "run.json has every setting and version.", "files")
        yield 30, Answer(AUTHOR, "model/ can be published.", "files")


def _images(report: ReportData) -> Answers:
    if (protocol := report.methods.protocol) is None:
        return
    sources = report.tables["cases"]["mask_source"].dropna()
    if (sources == "automatic").all():
        yield 8, Answer(YES, "The masks were automatic.", "imaging")
        yield 10, Answer(YES, "No mask was corrected by hand.", "segmentation")
    if len(report.dice):
        evidence = f"Dice against given masks, in {counted(len(report.dice), 'case')}."
        yield 9, Answer(YES, evidence, "segmentation")
    elif (sources == "automatic").any():
        yield 9, Answer(NO, "The table has no masks to compare with.")
    else:
        yield 9, Answer(AUTHOR, "Not applicable if the table's masks were drawn by hand.")
    yield 11, Answer(AUTHOR, "It is described. Judge whether it suits these scans.", "imaging")
    yield 12, Answer(YES, "PyRadiomics' definitions, checked on IBSI's phantoms.", "imaging")
    yield 13, Answer(YES, "In the Methods, and in full in the model's settings.", "imaging")
    if len(protocol.channels) == 1:
        yield 23, Answer(YES, "One image type was used.", "imaging")
    elif {f"{channel} alone" for channel in protocol.channels} <= _compared(report):
        yield 23, Answer(AUTHOR, "Each was tried alone. Yes, if the model beats it.", "incremental")


def _features(report: ReportData) -> Answers:
    links, icc = report.chain.links.values(), report.rows("icc")
    if report.methods.protocol:
        measured = "ICCs were measured, but removed no feature." * bool(len(icc))
        yield 14, Answer(NO, measured, "reproducibility")
    fitted = [member.candidate for link in links for member in link.head_.members.values()]
    if all(one.select or one.model.params.get("l1_ratio") for one in fitted):
        yield 15, Answer(YES, "Features were selected among the training patients.", "methods")
    elif report.methods.protocol:
        yield 15, Answer(NO, "select= adds a selection.")
    most = max(len(set(link.sources)) for link in links)
    yield 16, Answer(AUTHOR, f"The model is given {counted(most, 'predictor')}.", "methods")
    if not any(link.uses_cnn for link in links):
        yield 17, Answer(NOT_APPLICABLE, "No network was trained on the images to predict.")
    elif len(icc):
        yield 17, Answer(YES, "Predictions were compared under other contours.", "reproducibility")


def _design(report: ReportData) -> Answers:
    if not report.targets:
        yield from ((number, Answer(NO, "validation=none")) for number in (18, 20, 21, 22))
        return
    if len(audit := report.rows("audit")) and not audit["patients_in_both"].any():
        yield 18, Answer(YES, "By patient, before any step that learns.", "audit")
    checks = {
        "site was tried as a predictor": len(report.rows("reference_models", model=SITE_ALONE)),
        "sites were harmonised": any(
            one.preprocessor_.combat for one in report.chain.links.values()
        ),
        "subgroups were compared": len(report.rows("subgroups")),
    }
    if done := listed(check for check, ran in checks.items() if ran):
        yield 19, Answer(AUTHOR, f"{done.capitalize()}.", "subgroups")
    yield 20, Answer(YES, "", "performance")
    yield 21, Answer(YES, "95% intervals, from resampling patients.", "performance")
    measures = report.tables["metrics"]["metric"]
    if report.figures or measures.str.startswith(("calibration", "observed_expected")).any():
        yield 22, Answer(YES, "Predicted against observed.", "performance")


def _compared(report: ReportData) -> set[str]:
    return set(report.rows("incremental", model=report.model).get("against", ()))


def _comparisons(report: ReportData) -> Answers:
    compared = _compared(report)
    if plain := [name for name in _WITHOUT_RADIOMICS if name in compared]:
        yield 24, Answer(YES, f"Against {listed(plain)}.", "incremental")
    if ALL_FEATURES in compared and not len(report.rows("part_metrics", model=ALL_FEATURES)):
        yield 25, Answer(YES, "Against one simple model on all features.", "incremental")
    elif baselines := list(report.rows("comparisons").get("against", ())):
        evidence = f"It was compared with {listed(dict.fromkeys(baselines))}."
        yield 25, Answer(AUTHOR, evidence, "comparison")


def _testing(report: ReportData) -> Answers:
    methods = report.methods
    held_out = set(report.tables["flow"]["split"]) - {TRAIN, CROSS_VALIDATED}
    if methods.validation is None or (held_out and methods.split_given):
        for number, source in ((26, "the training patients' source"), (27, "another institution")):
            yield number, Answer(AUTHOR, f"Yes, if a test cohort is from {source}.", "performance")
        return
    at_random = Answer(YES, "Patients were held out at random.", "performance")
    yield 26, at_random if held_out else Answer(NO, "No patient was held out from all training.")
    if methods.validation.name == "sites":
        yield 27, Answer(AUTHOR, "Each site was predicted from the others.", "performance")
    else:
        yield 27, Answer(NO, "radnet evaluate tests the model on another cohort.")
