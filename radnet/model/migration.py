"""Bringing the files of earlier formats up to the present one, as they are read."""

from typing import Any

import numpy as np

from radnet.evaluation.delong import auc_interval


def migrated_inputs(inputs: dict[str, Any], version: int) -> dict[str, Any]:
    """A model goes on measuring new patients as it measured its training ones."""
    if version == 1:
        if inputs["features"]:
            inputs["features"]["absent_size"] = None
        if inputs["pretrained"]:
            inputs["pretrained"]["z_scored"] = inputs["protocol"]["normalise"]
    return inputs


def migrated_classifier(content: dict[str, Any], target: str, version: int) -> dict[str, Any]:
    if version < 3:
        settings = content["settings"] = content.pop("recipe")
        settings["outcome"] = {"name": target, "classes": settings.pop("classes")}
    if version < 4 and (cnn := content["settings"]["cnn"]):
        cnn |= {"network": "small", "dimensions": 3, "margin_mm": 0}
    if version < 5:
        content["settings"]["outcome"]["task"], content["baseline"] = "classification", None
    return content


def migrated_warnings(warnings: list[Any], version: int) -> list[Any]:
    return [{"kind": "other", "message": text} for text in warnings] if version < 3 else warnings


def migrated_summary(summary: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1:
        for ranges in summary["features"].values():
            # Format 1 had one limit for all cohorts, and did not record their size.
            ranges |= {"allowed": 0.75, "cases": 50}
    if version < 3:
        # These kept no metrics. Of two classes, the probabilities for prediction sets give the AUC.
        summary["metrics"] = [
            (target, "auc", *_auc(*conformal["own_probabilities"].values()))
            for target, conformal in summary["conformal"].items()
            if len(conformal["own_probabilities"]) == 2
        ]
    return summary


def _auc(first: list[float], second: list[float]) -> tuple[float, float, float]:
    """From the probability that each class's patients got for their own class."""
    scores = np.append(1 - np.array(first), second)
    patients = np.arange(len(scores))
    return auc_interval(patients >= len(first), scores, patients)
