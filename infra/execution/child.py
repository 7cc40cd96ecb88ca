"""A worker process: it runs one item at a time, and can be killed without harm to any other."""

import functools
import gc
import os
import pickle
import re
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from thyroflow.infra.execution.messages import Pickled, Raised, Returned

OUT_OF_MEMORY, OUT_OF_GPU_MEMORY = 86, 87
# Only torch's own allocator has a class of exception for this.
_GPU_IS_FULL = re.compile(r"CUDA (error: )?out of memory|CU(BLAS|DNN)_STATUS_\w*ALLOC\w*_FAILED")


def _raised(error: BaseException) -> Raised:
    trace = "".join(traceback.format_exception(error))
    error.add_note(f"On a worker:\n{trace}")
    with suppress(Exception):
        pickled = Pickled(error)
        pickled.load()
        return Raised(pickled)
    return Raised(Pickled(RuntimeError(trace)))


def _log_metric(pipe: "Connection[Any, Any]", name: str, value: float, step: int) -> None:
    pipe.send((name, float(value), int(step)))


def main(pipe: "Connection[Any, Any]") -> None:
    os.set_inheritable(pipe.fileno(), False)
    # At the default, collecting takes a quarter of the time that importing the libraries does.
    gc.set_threshold(10_000)
    known = set(sys.path)
    extra = os.environ.get("THYROFLOW_IMPORT_PATH", "").split(os.pathsep)
    sys.path.extend(path for path in extra if path and path not in known)
    # If the machine runs out of memory, Linux should end this process and not a server.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    work: Any = None
    while True:
        request = pipe.recv()
        answer: Returned | Raised
        try:
            if isinstance(request, bytes):
                work = None  # Frees the previous one first.
                work, value = functools.partial(*pickle.loads(request)), None
            elif request.rank:
                value = work(
                    request.item.load(), *request.rank, functools.partial(_log_metric, pipe)
                )
            else:
                value = work(request.item.load())
            answer = Returned(Pickled(value))
        except MemoryError:
            os._exit(OUT_OF_MEMORY)
        except Exception as error:
            if isinstance(error, RuntimeError) and _GPU_IS_FULL.search(str(error)):
                os._exit(OUT_OF_GPU_MEMORY)
            answer = _raised(error)
        request = value = None
        pipe.send(answer)


if __name__ == "__main__":
    main(Connection(int(sys.argv[1])))
