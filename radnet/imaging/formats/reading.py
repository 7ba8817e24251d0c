"""Read an image file, a DICOM folder or a zip archive as a volume."""

import errno
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import SimpleITK as sitk

from radnet.cohort.case import Source
from radnet.errors import CaseError, RadnetError
from radnet.imaging.dicom.catalogue import Catalogue, catalogue_of
from radnet.imaging.dicom.series import find_stack, read_stack
from radnet.imaging.formats import itk_files, nifti, source_files
from radnet.imaging.grid import resample
from radnet.imaging.intensity import background_value, finite_intensities
from radnet.imaging.volume import Volume


def read_image(
    source: Source | Path | str, modality: str | None = None, channel: str | None = None
) -> sitk.Image:
    """A file or DICOM series on its own grid, as float32. CT is in HU and PET in SUV.

    `modality` (mr, ct or pet) and `channel` pick the series in a DICOM folder that has several.
    """
    source = source if isinstance(source, Source) else Source(Path(source))
    with CaseReader() as reader:
        volume = reader.channel(source, channel or modality or "image", modality)
    grid = volume.grid.unsheared()
    return grid.image(resample(volume.array, volume.grid, grid, fill=background_value(modality)))


class CaseReader(ExitStack):
    """Reads one case's sources. Channels that share a DICOM folder share one pass over it.

    Use it in a `with` block, at whose end any unpacked archives are deleted.
    """

    def __init__(self) -> None:
        super().__init__()
        self._catalogues: dict[Path, Catalogue] = {}

    def channel(
        self, source: Source, channel: str, modality: str | None, default_choice: str | None = None
    ) -> Volume:
        """One channel with finite float32 intensities that are not all the same."""
        path = source.path
        with reading(path):
            if source_files.is_image_file(path):
                volume = read_file(path, channel, source.choice, default_choice)
            else:
                stack = find_stack(self.catalogue(path), source, channel, modality, default_choice)
                volume = read_stack(stack)
        return finite_intensities(volume, path.name, channel, modality)

    def catalogue(self, path: Path) -> Catalogue:
        if path not in self._catalogues:
            place = path
            if source_files.is_archive(path):
                folder = self.enter_context(TemporaryDirectory(prefix="radnet-"))
                place = source_files.unpack_archive(path, Path(folder))
            self._catalogues[path] = catalogue_of(source_files.files_read(place))
        return self._catalogues[path]


def read_file(path: Path, channel: str, choice: str | None, default: str | None) -> Volume:
    if source_files.is_nifti(path):
        return nifti.read_nifti(path, channel, choice, default)
    return itk_files.read_itk_file(path, channel, choice, default)


@contextmanager
def quiet() -> Iterator[None]:
    """Silence the libraries' warnings and logs, which can quote patient data from a header."""
    loggers = [logging.getLogger(name) for name in ("pydicom", "nibabel.global")]
    levels = [logger.level for logger in loggers]
    shown = sitk.ProcessObject.GetGlobalWarningDisplay()
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        sitk.ProcessObject.SetGlobalWarningDisplay(shown)
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's error, which can quote patient data, into a CaseError about the file."""
    if not path.exists():
        raise CaseError(f"{path} does not exist. Check the path.")
    try:
        with quiet():
            yield
    except (RadnetError, MemoryError, ImportError):
        raise
    except PermissionError as error:
        name = Path(error.filename or path).name
        raise CaseError(f"{name} may not be opened. Check its permissions.") from None
    except Exception as error:
        # Libraries raise OSError for a file's content too, but without an errno.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise CaseError(
                f"{path.name} could not be read ({error.strerror}). Check the disk or the "
                "network share that it is on."
            ) from None
        raise CaseError(
            f"{path.name} is truncated, damaged or not what its name says "
            f"({type(error).__name__}). Copy or export it again."
        ) from None
