"""Starting up quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """Imports make many objects and little garbage, so searching for it only slows them down."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
