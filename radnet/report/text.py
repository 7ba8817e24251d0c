"""Words and numbers as a reader sees them."""

import math
import re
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
    "c_index": "C-index",
    "c_index_pooled": "C-index, folds pooled",
    "uno_c": "Uno's C",
    "integrated_brier": "Integrated Brier score",
    "observed_expected": "Observed over expected events",
    "hazard_ratio": "Hazard ratio, high against low risk",
    "log_rank_p": "Log-rank p",
    "proportional_hazards_p": "Proportional hazards p",
    "r2": "R\u00b2",
    "mae": "MAE",
    "rmse": "RMSE",
    "concordance": "Lin's concordance",
    "bias": "Bias",
    "lower_limit_of_agreement": "Lower limit of agreement",
    "upper_limit_of_agreement": "Upper limit of agreement",
    "top_overlap": "Top features shared",
    "sign_agreement": "Same direction",
    "rank_correlation": "Rank correlation",
}


def readable(key: str) -> str:
    if timed := re.fullmatch(r"(auc|brier|observed_expected)_at_([\d.e+-]+)", key):
        return f"{NAMES[timed[1]]} at {timed[2]}"
    if level := re.fullmatch(r"(?:(coverage)|interval_width)_([\d.]+)", key):
        return f"{'Coverage' if level[1] else 'Mean width'} of {level[2]}% intervals"
    if key not in NAMES and key.startswith("auc_"):
        return f"AUC of {key[4:]}"
    return " vs ".join(NAMES.get(part, part) for part in key.split(" vs "))


def with_article(metric: str) -> str:
    return f"{'a' if metric == 'c_index' else 'an'} {readable(metric)}"


def decimals(values: Iterable[float], usual: int) -> int:
    """The usual number, or what suits values in a unit that makes them all small or large."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
    if not largest or 0.03 <= largest < 100:
        return usual
    return min(max(0, usual - 1 - math.floor(math.log10(largest))), 9)


def number(value: float, digits: int = 3) -> str:
    return "undefined" if math.isnan(value) else f"{value:.{digits}f}"


def with_interval(value: float, low: float, high: float, digits: int = 3) -> str:
    if math.isnan(value) or math.isnan(low):
        return number(value, digits)
    return f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def scaled_interval(value: float, low: float, high: float) -> str:
    """For a metric that may be in the target's own unit."""
    return with_interval(value, low, high, decimals((value, low, high), 3))


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def outcome_notes(outcomes: Iterable[Outcome]) -> Iterator[str]:
    return (note for outcome in outcomes for note in outcome.notes())


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}\u2026{text[-(most // 2) :]}"


def measurement(value: object, digits: int = 4) -> str:
    if isinstance(value, float):
        return (
            "missing"
            if math.isnan(value)
            else f"{value:,.0f}"
            if 999.5 <= abs(value) < 1e9
            else f"{value:.{digits}g}"
        )
    return str(value)


def percent(probability: float) -> str:
    """Never 0% or 100%, which no model can support."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"
