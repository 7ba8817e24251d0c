"""Words and numbers as a reader sees them."""

import math
from collections.abc import Iterable, Iterator

from radnet.cohort.outcome import Outcome

SYNTHETIC = "Synthetic data: these figures show that radnet runs, and say nothing about patients."
NAMES = {
    "shap": "SHAP",
    "lime": "LIME",
    "integrated_gradients": "Integrated gradients",
    "deeplift": "DeepLIFT",
    "gradient_shap": "GradientSHAP",
    "gradcam": "Grad-CAM",
    "selection": "Selection",
    "validation": "Held-out validation",
    "cv": "Cross-validation",
    "test": "Held-out test",
    "train": "Training",
    "training": "Training cases",
    "auc": "AUC",
    "auc_delong": "AUC, DeLong's interval",
    "pr_auc": "PR-AUC",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "hosmer_lemeshow_p": "Hosmer-Lemeshow p",
    "nogueira_top": "Nogueira's index",
    "nogueira_selected": "Nogueira's index",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "brier": "Brier score",
    "top_overlap": "Top features shared",
    "sign_agreement": "Same direction",
    "rank_correlation": "Rank correlation",
}


def readable(key: str) -> str:
    if key not in NAMES and key.startswith("auc_"):
        return f"AUC of {key[4:]}"
    return " vs ".join(NAMES.get(part, part) for part in key.split(" vs "))


def number(value: float, digits: int = 3) -> str:
    return "undefined" if math.isnan(value) else f"{value:.{digits}f}"


def with_interval(value: float, low: float, high: float, digits: int = 3) -> str:
    if math.isnan(value) or math.isnan(low):
        return number(value, digits)
    return f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def positive_classes(outcomes: Iterable[Outcome]) -> Iterator[str]:
    for one in outcomes:
        if one.positive:
            yield f"The positive class of {one.name} is {one.positive}, against {one.classes[0]}."


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}\u2026{text[-(most // 2) :]}"


def measurement(value: object) -> str:
    if isinstance(value, float):
        return (
            "missing"
            if math.isnan(value)
            else f"{value:,.0f}"
            if 1e3 <= abs(value) < 1e9
            else f"{value:.4g}"
        )
    return str(value)


def percent(probability: float) -> str:
    """Never 0% or 100%, which no model can support."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"
