"""Bringing the files of earlier formats up to the present one, as they are read."""

from typing import Any


def migrated_study(study: dict[str, Any], version: int) -> dict[str, Any]:
    """A model goes on measuring new patients as it measured its training ones."""
    if version == 1:
        if study["features"]:
            study["features"]["absent_size"] = None
        if study["pretrained"]:
            study["pretrained"]["z_scored"] = study["protocol"]["normalise"]
    return study


def migrated_experience(experience: dict[str, Any], version: int) -> dict[str, Any]:
    if version == 1:
        for ranges in experience["features"].values():
            # Format 1 had one limit for all cohorts, and did not record their size.
            ranges |= {"allowed": 0.75, "cases": 50}
    return experience
