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
    patients, rows, summary = trained.design.cohort.patients, [], []
    for (step, fit), (seen, predicted) in fits.items():
        for role, ids in (("fitted on", seen), ("predicted", predicted)):
            rows.append(pd.DataFrame({"case_id": ids, "step": step, "fit": fit, "role": role}))
        before, after = set(patients[seen]), set(patients[predicted])
        summary.append((step, fit, len(before), len(after), len(before & after)))
    columns = ["step", "fit", "patients_fitted_on", "patients_predicted", "patients_in_both"]
    return {"audit": pd.DataFrame(summary, columns=columns), "audit_cases": stacked(rows)}
