"""Refusing a setting that the user gave and that the run would not obey.

These rules need only the settings. Those that need a table or a model stand where it is opened.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from radnet.errors import InputError
from radnet.settings.commands import TASKS, task_of
from radnet.settings.compose import not_taken, settings_class
from radnet.settings.fields import default_options

# Keys, and why they have no effect. A key stands for all below it too, unless it ends in "=".
Rule = tuple[Iterable[str], str]

# A run that does not do something obeys a setting that turns it off.
_OFF = {"none", "false", "null", "[]", "{}"}
_IDLE = {
    "device": ("cpu", "auto"),
    "workers": ("1", "auto"),
    "cache": ("auto",),
    "seed": ("0",),
    "budget": ("default",),
    "lesions": ("index",),
}
_LEARNING_DATA = ("clinical", "features", "target", "positive", "reference_predictors")
_IMAGING = (
    *("segmenter", "reproducibility", "data.reference", "data.spacing", "data.brain"),
    *("data.normalise", "data.labels", "data.regions", "data.choose", "data.networks"),
    *("data.segmenter", "data.ring_within", "save_images"),
)
_MAPS = ("features.maps", "features.radiomics.*.voxelSetting")
_SEGMENTER_TRAINING = (
    *("spacing", "filters", "patch", "batch_size", "steps", "learning_rate", "channel_dropout"),
    *("transplants", "devices", "folds", "seed", "configuration", "epochs", "steps_per_epoch"),
    *("gpu_memory_gb", "symmetry", "refine", "soft_tissue", "chest", "start", "network"),
)
# What a preset's entry is the default of.
_DEFAULT_OF = {
    "data.networks.segmenter_spacing": "segmenter.spacing",
    "data.networks.segmenter_patch": "segmenter.patch",
    "data.networks.segmenter_steps": "segmenter.steps",
    "data.networks.full_size_steps": "segmenter.steps",
    "data.networks.smallest_share": "segmenter.smallest_share",
    "data.networks.crop_mm": "deep.crop_mm",
    "data.networks.crop_voxels": "deep.crop_voxels",
    "data.networks.crop_margin_mm": "deep.margin_mm",
    "data.networks.cnn_dimensions": "deep.dimensions",
    "data.networks.cnn_epochs": "deep.epochs",
    "data.reference_predictors": "incremental.columns",
    "data.ring_within": "features.ring_within",
    "data.target": "target",
    "data.positive": "positive",
}


def refuse_unused(command: str, jobs: Sequence[Mapping[str, Any]]) -> None:
    """Refuse each given setting that none of the jobs obeys."""
    reasons: dict[str, str] = {}
    obeyed: set[str] = set()
    for values in jobs:
        found = _unused(command, values)
        reasons = found | reasons
        given = {key for key, text in values["typed"].items() if not _is_off(key, text)}
        obeyed |= given - found.keys()
    if messages := [reason for key, reason in reasons.items() if key not in obeyed]:
        raise InputError("\n".join(messages))


def refuse_typed(typed: Mapping[str, str], keys: Iterable[str], reason: str) -> None:
    if messages := [message for _, message in _typed_among(typed, keys, reason)]:
        raise InputError("\n".join(messages))


def is_typed(typed: Mapping[str, str], key: str) -> bool:
    return any(_is_under(_DEFAULT_OF.get(given, given), key) for given in typed)


def _unused(command: str, values: Mapping[str, Any]) -> dict[str, str]:
    """By key, the message of the first rule that it breaks."""
    messages: dict[str, str] = {}
    for keys, reason in _rules(command, values):
        for key, message in _typed_among(values["typed"], keys, reason):
            messages.setdefault(key, message)
    return messages


def _typed_among(
    typed: Mapping[str, str], keys: Iterable[str], reason: str
) -> Iterator[tuple[str, str]]:
    keys = list(keys)
    for key, text in typed.items():
        names = key, _DEFAULT_OF.get(key, key)
        if not _is_off(key, text) and any(_is_under(n, one) for n in names for one in keys):
            yield key, f"{key}={text} would have no effect: {reason}."


def _is_off(key: str, text: str) -> bool:
    return text in _OFF or text in _IDLE.get(key, ())


def _is_under(key: str, pattern: str) -> bool:
    return fnmatchcase(key, pattern.removesuffix("=")) or fnmatchcase(key, f"{pattern}.*")


def _rules(command: str, values: Mapping[str, Any]) -> Iterator[Rule]:
    for group in default_options(settings_class(command)):
        yield (f"{group}.name=",), f"it only renames the option, which {group}= chooses"
    if not values["out"]:
        yield ("overwrite",), "there is no out"
        if command in ("predict", "segment", "extract"):
            yield ("dicom_seg", "save_images", "figures"), "there is no out"
    if command in ("summarize", "genomics"):
        yield ("device", "workers", "cache"), f"{command} runs in one process and keeps no cache"
        if command == "genomics" and not values["gene_sets"]:
            yield ("gsea",), "there are no gene_sets"
    elif command in ("predict", "evaluate"):
        keys = ("cases", "baselines", "stability_cases", "refits")
        yield (f"explain.{key}" for key in keys), f"{command} explains every case, once"
        if command == "evaluate":
            yield ("lesions",), "an outcome is a case's, so give each lesion a row and a point"
        if command == "predict" and not values["out"]:
            yield ("explain", "seed"), "explanations are written to files, and there is no out"
    else:
        if command in ("segment", "extract"):
            yield from _extraction_rules(command, values)
        else:
            yield _MAPS, "only extract writes feature maps"
            yield from _task_rules(values)
            yield from _learning_rules(values)
        if command == "extract" and not values["out"]:
            yield _MAPS, "maps are written to files, and there is no out"
        if command == "check":
            yield ("device",), "check needs no GPU"
        if values.get("input"):
            yield ("data.table",), "input stands in its place"
        if values.get("input") or values["data"]["table"]:
            yield ("data.demo",), "the cases are your own"
        if not values.get("checkpoint"):
            yield from _imaging_rules(values)
        if not values["features"]["rings"]:
            yield ("features.ring_within", "features.ring_margins"), "there are no features.rings"
        yield from _segmenter_rules(values)
        for source, key in _DEFAULT_OF.items():
            if key in values["typed"] or _get(values, key) is None:
                yield (
                    (f"{source}=",),
                    f"it is the default of {key}, which this run does not take from it",
                )


def _extraction_rules(command: str, values: Mapping[str, Any]) -> Iterator[Rule]:
    learning = (*not_taken(command), *(f"data.{key}" for key in _LEARNING_DATA))
    yield learning, f"{command} fits no classifier"
    if command == "segment":
        yield ("features", "deep", "data.normalise"), "segment measures no features"
    if values["deep"]["name"] == "cnn":
        yield ("deep",), "a CNN learns from an outcome, so only train has one"
    if not _trains_segmenter(values):
        yield ("seed", "budget", "data.ignore"), "no segmenter is trained"


def _imaging_rules(values: Mapping[str, Any]) -> Iterator[Rule]:
    channels = {name: kind for name, kind in values["data"]["channels"].items() if kind}
    if not values["features"]["delta"]:
        yield ("features.timepoints",), "there is no features.delta"
    if not channels:
        # A table's columns can change over time too.
        over_time = {"delta", "timepoints"}
        measuring = ["features=", *(f"features.{k}" for k in values["features"].keys() - over_time)]
        yield (*_IMAGING, *measuring), "there are no images"
        return
    yield ("data.features",), "with images, data.clinical names the columns that a model may use"
    for modality in sorted({"mr", "ct", "pet"} - set(channels.values())):
        keys = ("features.radiomics", "features.ith", "deep.windows")
        yield (f"{key}.{modality}" for key in keys), f"no channel is {modality}"
    if "mr" not in channels.values():
        yield ("data.normalise",), "only MRI is normalised"
    if unknown := values["data"]["choose"].keys() - {*channels, "mask"}:
        yield (f"data.choose.{name}" for name in unknown), "there is no such channel"
    if values["features"]["params"]:
        reason = "the file in features.params alone decides how the images are measured"
        yield ("features.radiomics", "features.filters", "data.normalise", "data.spacing"), reason
        if values["typed"].get("features", "default") != "default":
            yield ("features=",), reason


def _segmenter_rules(values: Mapping[str, Any]) -> Iterator[Rule]:
    segmenter = values["segmenter"]
    # Any other segmenter's settings are checked against its own class.
    trainable = segmenter["name"] in ("monai", "nnunet")
    if trainable and not _trains_segmenter(values):
        keys = (f"segmenter.{key}" for key in _SEGMENTER_TRAINING)
        yield keys, "it is for training a segmenter, and this one is trained already"
    if trainable and not segmenter.get("path"):
        keys = (f"segmenter.{key}" for key in ("channels", "outputs", "orientation"))
        yield keys, "it describes another tool's model, and there is no segmenter.path"
    if (
        values["typed"].get("segmenter", "auto") != "auto"
        or segmenter.get("path")
        or values.get("checkpoint")
    ):
        yield ("data.segmenter",), "it is what segmenter=auto means"


def _trains_segmenter(values: Mapping[str, Any]) -> bool:
    segmenter = values["segmenter"]
    return "path" in segmenter and not segmenter["path"] and not values.get("checkpoint")


def _task_rules(values: Mapping[str, Any]) -> Iterator[Rule]:
    task = task_of(values["task"], values["event"])
    others = [other for other in TASKS if other != task]
    reason = f"this study is {task}"
    yield (f"*.{key}_for.{other}" for key in ("members", "model") for other in others), reason
    if task != "survival":
        yield ("event_value", "horizons"), "it is for survival, and there is no event"
    if task != "classification":
        yield (
            ("positive", "balance", "threshold", "calibration"),
            f"it is for classes, and {reason}",
        )
        yield ("incremental.model",), f"{reason}, which takes incremental.model_for.{task}"
        own = {"model": values["model"]} | {f"models.{k}": v for k, v in values["models"].items()}
        for key in (key for key, model in own.items() if "members_for" in model):
            yield (f"{key}.members",), f"{reason}, which takes {key}.members_for.{task}"


def members_of(model: Mapping[str, Any], task: str) -> Any:
    """An ensemble's members, or None for a single model."""
    return (model.get("members_for") or {}).get(task, model.get("members"))


def _learning_rules(values: Mapping[str, Any]) -> Iterator[Rule]:
    targets = [str(name).removesuffix("?") for name in _as_list(values["target"])]
    links = [values["links"].get(target) or {} for target in targets] or [{}]
    strays = values["links"].keys() - set(targets)
    yield (f"links.{name}" for name in strays), "that is not a target"
    if len(targets) < 2:
        yield ("chain",), "there is one target"
    if values["validation"]["name"] == "none":
        yield ("baselines", "incremental", "subgroups"), "validation=none compares nothing"
    if values["search"]["name"] == "none":
        yield ("*.space",), "there is no search"
    if all(link.get("model") for link in links):
        yield ("model.*",), "each target's link names its model, which models.<name> sets"
    if targets and all(f"links.{target}.model" in values["typed"] for target in targets):
        yield ("model=",), "each target's link names its model"
    if all(link.get("select") for link in links):
        yield ("select",), "each target's link names its selection, which selectors.<name> sets"
    if not values["select"] and not any(link.get("select") for link in links):
        yield ("select_clinical",), "there is no selection"
    steps = {name for link in links for name in _as_list(link.get("select"))}
    idle = (f"selectors.{name}" for name in values["selectors"].keys() - steps)
    yield idle, "it is for a step that a link names. Use select.<step>.<setting>"

    catalogue = values["models"]
    named = {*_as_list(values["baselines"]), *(link.get("model") for link in links)}
    models = [catalogue[name] for name in named if name in catalogue]
    models += [values["model"]] * (not all(link.get("model") for link in links))
    task = task_of(values["task"], values["event"])
    for members in (members_of(model, task) or () for model in models):
        if isinstance(members, dict):
            named |= {name for name, member in members.items() if member == catalogue.get(name)}
        else:
            named |= set(_as_list(members))
    for key in values["typed"]:
        parts = key.split(".", 2)
        if parts[0] == "models" and len(parts) == 3 and parts[1] not in named:
            own = values["model"]
            if own["name"] != parts[1] or _get(own, parts[2]) != _get(values, key):
                yield (key,), f"no baseline, member or link is {parts[1]}. Use model.{parts[2]}"
    joint = values["deep"].get("joint") and all(model["name"] == "dnn" for model in models)
    if joint:
        keys = (f"deep.{key}" for key in ("epochs", "learning_rate", "folds"))
        yield keys, "model=dnn trains the CNN on its own schedule, such as model.epochs"
    if values["deep"]["name"] != "cnn":
        yield ("explain.maps",), "maps show a CNN's evidence, and there is no CNN"


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def _get(values: Any, key: str) -> Any:
    for part in key.split("."):
        values = values.get(part) if isinstance(values, Mapping) else None
    return values
