"""Compile kernels once, into a disk cache that parallel workers can share."""

import functools
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from filelock import FileLock

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_REORDER = {"reassoc", "contract", "nsz"}


def helper(reorder: bool = False) -> Decorator:
    """Compile a function that only kernels call."""
    return numba.njit(no_cpython_wrapper=True, fastmath=reorder and _REORDER, **_OPTIONS)


def kernel(*signatures: str) -> Decorator:
    """Compile a function for these signatures now, or wait for the worker that already does."""

    def compile_now(function: Callable[..., Any]) -> Callable[..., Any]:
        folder = _cache_folder()
        compiler = numba.njit(list(signatures), cache=bool(folder), nogil=True, **_OPTIONS)
        if folder is None:
            return compiler(function)
        with FileLock(folder / f"{function.__name__}.lock"):
            before, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
            try:
                return compiler(function)
            except Exception:
                # Delete a damaged cache entry and compile again. Any other error is raised again.
                for entry in folder.glob(f"*/*.{function.__name__}-*.nb[ic]"):
                    entry.unlink()
                return compiler(function)
            finally:
                numba.config.CACHE_DIR = before

    return compile_now


@functools.cache
def _cache_folder() -> Path | None:
    """A folder for this version of all the kernels, or None where none can be written.

    numba notices a change to a kernel's own file only, not to a helper's that is compiled into it.
    """
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("radnet")
    folder = Path(root, "kernels", hashlib.sha256(sources).hexdigest()[:16])
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None
