"""The leaderboard of a search, and the audit of which patients each fit saw."""

import pandas as pd

from radnet.evaluation.tables import stacked
from radnet.study.fitting import Trained


def leaderboard(trained: Trained) -> pd.DataFrame:
    """What the final fit's search tried. The winner's score is optimistic."""
    return pd.DataFrame(
        {"target": target, "model": model.name} | row
        for model in trained.validated
        for target, link in model.chain.links.items()
        for row in link.leaderboard_
    )


def audit_tables(trained: Trained) -> dict[str, pd.DataFrame]:
    """Which cases each fit saw and predicted. A segmenter's are those its own files record."""
    fits = {
        ("classifier", f"fold {number}" if number else "final"): (one.fitted_on, one.predicted)
        for number, one in enumerate(trained.validated[0].folds)
    }
    masks, protocol = trained.masks, trained.design.protocol
    used = {segmenter.key: segmenter for segmenter in masks.segmented_by.values()}.values()
    for number, segmenter in enumerate(sorted(used, key=lambda one: one is masks.segmenter)):
        assert protocol is not None
        prints = {k: m.prepared.fingerprints[protocol.reference] for k, m in masks.masks.items()}
        name = "all networks" if segmenter is masks.segmenter else f"network {number + 1}"
        fits["segmenter", name] = (
            pd.Index([k for k, digest in prints.items() if segmenter.has_seen(digest)]),
            pd.Index([k for k in prints if masks.segmented_by[k].key == segmenter.key]),
        )
    fits |= _habitat_fits(trained)
    cohort = trained.design.cohort
    patients, rows, summary = cohort.by_scan(cohort.patients), [], []
    for (step, fit), (seen, predicted) in fits.items():
        for role, ids in (("fitted on", seen), ("predicted", predicted)):
            rows.append(pd.DataFrame({"case_id": ids, "step": step, "fit": fit, "role": role}))
        before, after = set(patients[seen]), set(patients[predicted])
        summary.append((step, fit, len(before), len(after), len(before & after)))
    columns = ["step", "fit", "patients_fitted_on", "patients_predicted", "patients_in_both"]
    return {"audit": pd.DataFrame(summary, columns=columns), "audit_cases": stacked(rows)}


def _habitat_fits(trained: Trained) -> dict[tuple[str, str], tuple[pd.Index, pd.Index]]:
    """The cases that each set of centres was fitted on, and those whose habitats it gave."""
    inputs, design = trained.model.inputs, trained.design
    if not inputs.features or not (fitted := inputs.features.fitted_habitats):
        return {}
    masks = trained.masks.masks.items()
    digests = pd.Series({k: m.prepared.fingerprints[fitted.channels[0]] for k, m in masks})
    training = design.cohort.by_scan(design.split.parts[design.split.training]).index
    training = training.intersection(digests.index)
    fits, rest = {}, digests.index
    for number, fold in enumerate(fitted.folds, start=1):
        own = digests.index[digests.isin(fold.held_out)]
        fits["habitats", f"fold {number}"] = training.difference(own), own
        rest = rest.difference(own)
    return {("habitats", "final"): (training, rest)} | fits
