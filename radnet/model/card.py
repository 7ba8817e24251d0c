"""The page that tells a model's recipient what it is and what it holds."""

from collections.abc import Mapping, Sequence

from radnet.estimators.chain import Chain
from radnet.estimators.learners import KINDS


def model_card(
    chain: Chain, synthetic: bool, warnings: Sequence[str], performance: Mapping[str, str]
) -> str:
    lines = ["# A radnet model", "", "For research use only.", ""]
    lines += ["- It was trained on synthetic data."] * synthetic
    lines += [f"- {warning}" for warning in warnings]
    keep_rows = set()
    for target, link in chain.links.items():
        kinds = [member.candidate.model.name for member in link.head_.members.values()]
        keep_rows |= {kind for kind in kinds if kind in KINDS and KINDS[kind].keeps_rows}
        classes = link.recipe.classes
        positive = f"; {classes[1]} is positive" * (len(classes) == 2)
        lines.append(
            f"- It predicts {target} ({', '.join(classes)}{positive}) from "
            f"{len(set(link.sources))} features with {', '.join(kinds)}."
        )
        lines += [f"  {performance[target]}"] if target in performance else []
    if performance:
        lines += [
            "",
            "Nothing here depends on held-out patients. The run's report has their results.",
        ]
    lines += ["", "It holds no case id, patient id, image or path."]
    if keep_rows:
        lines.append(
            f"By its nature, {' and '.join(sorted(keep_rows))} keeps the scaled feature values of "
            "training cases, clinical ones included. Share it as you would share those rows."
        )
    return "\n".join(lines) + "\n"
