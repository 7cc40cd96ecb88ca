"""Compiles each kernel once per installation, and keeps the machine code on disk."""

import hashlib
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock

# Without NumPy's error model every division is tested for zero, and no loop is vectorised.
_FLAGS: dict[str, Any] = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
_INNER_FLAGS: dict[str, Any] = {**_FLAGS, "no_cpython_wrapper": True}

inner: Any = numba.njit(**_INNER_FLAGS)
"""Marks a function that only kernels call. Its code is cached as part of theirs."""


@cache
def _folder() -> Path | None:
    """The first writable place, under a name that changes with any kernel's source.

    numba alone would notice a change in a kernel's own file, but not in what it calls.
    """
    here = Path(__file__).parent
    sources = b"".join(path.read_bytes() for path in sorted(here.glob("*.py")))
    name = f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}"
    personal = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "thyroflow")
    for parent in (os.environ.get("NUMBA_CACHE_DIR") or here / "__pycache__", personal):
        try:
            folder = Path(parent, name).expanduser()
            folder.mkdir(parents=True, exist_ok=True)
        except (OSError, RuntimeError):  # The latter from a user with no home.
            continue
        if os.access(folder, os.W_OK):
            return folder
    return None


def kernel(signature: str, *, reorder: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Compile for one signature, now. `reorder` lets sums be added up in any order."""

    def build(function: Callable[..., Any]) -> Any:
        flags: dict[str, Any] = {**_FLAGS, "fastmath": {"reassoc", "nsz"} if reorder else False}
        folder = _folder()
        if folder is None:
            return numba.njit(signature, **flags)(function)
        config: Any = numba.config
        # Of several workers that start together, one compiles and the others load its result.
        with FileLock(folder / f"{function.__name__}.lock"):
            usual, config.CACHE_DIR = config.CACHE_DIR, str(folder)
            try:
                return numba.njit(signature, cache=True, **flags)(function)
            finally:
                config.CACHE_DIR = usual

    return build
