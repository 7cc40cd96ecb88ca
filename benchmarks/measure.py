"""Time, peak memory and tables of ratios, for every benchmark."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
"""The public data sets, which are not part of the project."""


@dataclass(frozen=True)
class Ratio:
    """A cost, such as seconds or megabytes, beside the peer's for the same work."""

    what: str
    unit: str
    peer: float
    ours: float
    target: float | None = None
    """The least that `peer / ours` should be."""


def cpu_seconds(work: Callable[[], object], repeats: int = 3, *, warm: bool = True) -> float:
    """The least CPU time of `repeats` calls, over all threads, after one untimed call if `warm`."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def wall_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Spent:
    """Seconds on the clock, and of CPU time."""

    wall: float
    own: float
    others: float
    """In the servers and workers that this process started."""


def spent(work: Callable[[], object]) -> Spent:
    def others() -> dict[int, float]:
        times = {}
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                times[child.pid] = sum(child.cpu_times()[:2])
        return times

    before, start = others(), time.process_time()
    wall, own = wall_seconds(work), time.process_time() - start
    return Spent(wall, own, sum(now - before.get(pid, 0) for pid, now in others().items()))


def peak_megabytes(work: Callable[..., object], *arguments: object) -> float:
    """Peak resident memory of a new process that calls a module-level function, imports and all."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_peak_after, work, arguments).result()


def _peak_after(work: Callable[..., object], arguments: Sequence[object]) -> float:
    work(*arguments)
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, getrusage would count the parent's peak too.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def print_ratios(peer: str, ratios: Sequence[Ratio]) -> None:
    """Print a Markdown table."""
    print(f"| | {peer} | thyroflow | ratio | target |\n| --- | --- | --- | --- | --- |")
    for row in ratios:
        ratio = row.peer / row.ours
        verdict = (
            ""
            if row.target is None
            else f"{row.target:g}, " + ("met" if ratio >= row.target else "MISSED")
        )
        print(
            f"| {row.what} | {row.peer:,.4g} {row.unit} | {row.ours:,.4g} {row.unit} "
            f"| {ratio:.1f} | {verdict} |"
        )
