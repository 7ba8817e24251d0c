"""`lesions=all`: a row for each lesion that was found in a whole scan."""

from dataclasses import replace

import pandas as pd

from radnet.cohort.table import Cohort
from radnet.errors import InputError
from radnet.execution.runner import Runner
from radnet.pipeline.masks import CohortMasks, lesion_note
from radnet.pipeline.stages import automatic_mask


def one_row_per_lesion(
    runner: Runner, cohort: Cohort, masks: CohortMasks
) -> tuple[Cohort, CohortMasks]:
    """A searched case becomes `<case_id>_lesion1`, `<case_id>_lesion2` and so on.

    Each has the case's patient and columns. A reference mask scores the first alone.
    """
    searched, device = masks.searched, runner.device
    rows: dict[str, tuple[str, int]] = {}
    for case_id in cohort.ids:
        names = [f"{case_id}_lesion{n + 1}" for n in range(len(searched.get(case_id, ())))]
        if taken := [name for name in names if name in cohort.cases]:
            raise InputError(f"lesions=all needs the id {taken[0]}, which a case has. Rename it.")
        rows |= {name: (case_id, rank) for rank, name in enumerate(names or [case_id])}
    jobs = {}
    for name, (case_id, rank) in rows.items():
        if case_id in searched:
            own, count = masks.masks[case_id], len(searched[case_id])
            jobs[name] = own.prepared, masks.segmented_by[case_id], rank
            of_index = {*own.notes, *own.warnings, lesion_note(1, count)}
            for texts in (runner.notes, runner.warnings):
                texts[name] = [text for text in texts[case_id] if text not in of_index]
            runner.notes[name].append(lesion_note(rank + 1, count))
    found = runner.each(
        "Segmenting each lesion",
        lambda job, cache: automatic_mask(job[0], job[1], device, cache, job[2]),
        jobs,
        parallel=False,
    )
    found |= masks.masks
    firsts = {case_id: name for name, (case_id, rank) in rows.items() if rank == 0}
    return cohort.repeated(pd.Series({name: row[0] for name, row in rows.items()})), replace(
        masks,
        masks={name: found[name] for name in rows if name in found},
        scores=masks.scores.rename(index=firsts),
        references={firsts[case_id]: path for case_id, path in masks.references.items()},
        scans={name: masks.scans[old] for name, (old, _) in rows.items() if old in masks.scans},
    )
