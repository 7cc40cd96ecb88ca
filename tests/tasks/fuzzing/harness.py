"""Feeds spoilt files to one target, which must read each or reject it with a `CaseError`.

    python -m tests.tasks.fuzzing.harness TARGET SECONDS FOLDER [SEED]

The input of each finding is kept under FOLDER. If the process dies, FOLDER/current names it.
"""

import faulthandler
import itertools
import resource
import shutil
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path
from random import Random

import psutil

from tests.tasks.fuzzing.mutations import mutated
from tests.tasks.fuzzing.targets import TARGETS
from thyroflow.tasks.core.errors import CaseError

MEMORY_CAP = 2 << 30
HANG_CPU_SECONDS = 10


class Hang(BaseException):
    pass


def sound_files(target, folder):
    numbers = itertools.count()

    def new(name):
        (own := folder / f"seed-{next(numbers)}").mkdir(parents=True)
        return own / name

    seeds = list(TARGETS[target](new))
    for read, path in seeds:
        read(path)
    return seeds


def fuzz(seeds, folder, random, going_on):
    """Counts of `read` and `rejected`, and of each finding by its error and place."""
    outcomes = Counter()
    while going_on(outcomes.total()):
        read, path = random.choice(seeds)
        own = path if path.is_dir() else path.parent
        file = random.choice(sorted(own.iterdir()))
        sound = file.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            file.write_bytes(mutated(sound, random))
            (folder / "current").write_text(str(path))
            outcome = _outcome(read, path)
        if outcome not in ("read", "rejected", *outcomes):
            kept = shutil.copytree(own, folder / f"finding-{outcomes.total()}")
            print(f"{outcome}\n    {kept / path.relative_to(own)}", flush=True)  # noqa: T201
        outcomes[outcome] += 1
        file.write_bytes(sound)
    return outcomes


def _outcome(read, path):
    def hang(*_):
        raise Hang

    previous = signal.signal(signal.SIGPROF, hang)
    signal.setitimer(signal.ITIMER_PROF, HANG_CPU_SECONDS)
    try:
        read(path)
    except CaseError:
        return "rejected"
    except (Exception, Hang) as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if "thyroflow" in frame.filename.split("site-p")[-1]]
        place = (ours or frames)[-1]
        return f"{type(error).__name__} in {Path(place.filename).name}:{place.lineno}: {place.line}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
    return "read"


def main(target, seconds, folder, seed="0"):
    faulthandler.enable()
    seeds = sound_files(target, Path(folder))
    cap = psutil.Process().memory_info().vms + MEMORY_CAP
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    end, cpu = time.monotonic() + float(seconds), time.process_time()
    outcomes = fuzz(seeds, Path(folder), Random(seed), lambda _: time.monotonic() < end)
    print(f"{target}: {dict(outcomes)}, {time.process_time() - cpu:.0f} s of CPU")  # noqa: T201
    return int(bool(outcomes.keys() - {"read", "rejected"}))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
