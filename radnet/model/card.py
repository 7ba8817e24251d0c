"""The model card."""

from radnet.model import Model


def model_card(model: Model) -> str:
    chain, performance = model.chain, model.training.performance
    lines = ["# A radnet model", "", "For research use only.", ""]
    lines += ["- It was trained on synthetic data."] * model.inputs.synthetic
    lines += [f"- {warning}" for warning in model.warnings]
    keep_rows = set()
    for target, link in chain.links.items():
        learners = [member.learner for member in link.head_.members.values()]
        keep_rows |= {learner.step.name for learner in learners if learner.keeps_rows}
        lines.append(f"- It predicts {link.summary()}.")
        lines += [f"  {performance[target]}"] if target in performance else []
    if performance:
        lines += [
            "",
            "Nothing here depends on held-out patients. The run's report has their results.",
        ]
    lines += [
        "",
        "It holds no case id, patient id, image or path, only hashes.",
    ]
    if any(link.baseline_ for link in chain.links.values()):
        lines.append("Its baseline hazard has a step at the time of each training patient's event.")
    if keep_rows:
        lines.append(
            f"By its nature, {' and '.join(sorted(keep_rows))} keeps the scaled feature values of "
            "training cases, clinical ones included. Share it as you would share those rows."
        )
    return "\n".join(lines) + "\n"
