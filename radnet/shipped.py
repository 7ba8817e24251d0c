"""The models that come with radnet."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel has checkpoints/ inside the package, and a checkout beside it.
CHECKPOINTS = (_PACKAGE if (_PACKAGE / "checkpoints").is_dir() else _PACKAGE.parent) / "checkpoints"
SHIPPED = ("glioma", "lung_nodule")


def shipped_model(name: str) -> Path:
    return CHECKPOINTS / name / "model"


def model_folder(given: str | Path) -> Path:
    """The `model/` folder that a user means: a shipped model's by name, a run's, or that itself.

    A folder that has a shipped model's name and holds a model is taken as the user's own.
    """
    folder = Path(given).expanduser()
    holds_model = any((one / "manifest.json").is_file() for one in (folder, folder / "model"))
    if str(given) in SHIPPED and not holds_model:
        return shipped_model(str(given))
    return (folder / "model" if (folder / "model").is_dir() else folder).absolute()
