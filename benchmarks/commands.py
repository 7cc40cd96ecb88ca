"""How long people wait for a command: `python -m benchmarks.commands`.

Wall time of the installed program, beside a Python that only imports pandas and SQLAlchemy. Then
the CPU time of a cold `score`, beside that of importing what its two processes need, and what an
idle `serve` takes.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import psutil

from benchmarks.measure import wall_seconds

THYROFLOW = Path(sys.executable).with_name("thyroflow")


def seconds(*command: str | Path, repeats: int = 3) -> float:
    def run() -> None:
        subprocess.run(command, check=True, capture_output=True)

    return sorted(wall_seconds(run) for _ in range(repeats))[repeats // 2]


def cpu_seconds(*command: str | Path) -> float:
    """The least of three, with all the processes that it starts and waits for."""
    totals = [sum(os.times()[2:4])]
    for _ in range(3):
        subprocess.run(command, check=True, capture_output=True)
        totals.append(sum(os.times()[2:4]))
    return min(after - before for before, after in pairwise(totals))


def print_cold_score(*arguments: str | Path) -> None:
    imports = "prefect.main, prefect.flow_engine, pandas, sqlalchemy", "prefect.server.api.server"
    floor = sum(
        cpu_seconds(sys.executable, "-c", f"import gc, os; gc.disable(); import {m}; os._exit(0)")
        for m in imports
    )
    took = cpu_seconds(THYROFLOW, "score", *arguments)
    print(f"Cold `score`: {took:.1f} CPU-s, {took / floor:.2f} times the imports' {floor:.1f}.")


def print_idle(serve: int, seconds: float = 60) -> None:
    time.sleep(25)
    family = [psutil.Process(serve), *psutil.Process(serve).children(recursive=True)]
    before = sum(sum(process.cpu_times()[:2]) for process in family)
    time.sleep(seconds)
    share = (sum(sum(process.cpu_times()[:2]) for process in family) - before) / seconds
    memory = sum(process.memory_info().rss for process in family) / 1e9
    print(f"Idle `serve`: {share:.1%} of a core (target 3%), {memory:.2f} GB.")


def main() -> None:
    floor = seconds(sys.executable, "-c", "import pandas, sqlalchemy")
    print(f"| | seconds | times the imports' {floor:.2f} s | target |\n| --- | --- | --- | --- |")

    def report(what: str, limit: float, *arguments: str | Path, repeats: int = 3) -> None:
        took = seconds(THYROFLOW, *arguments, repeats=repeats)
        verdict = "met" if took < limit else "MISSED"
        print(f"| {what} | {took:.1f} | {took / floor:.1f} | under {limit:g} s, {verdict} |")

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "demo")
        study, one = folder / "study.toml", folder / "one.csv"
        report("`--help`", 1, "--help")
        report("`demo`", 90, "demo", folder, repeats=1)
        os.environ["THYROFLOW_HOME"] = str(folder / "home")
        for command in ("status", "history", "check"):
            report(f"`{command}`", 3, command, study)
        lines = (folder / "inbox/new-cases.csv").read_text().splitlines(keepends=True)
        one.write_text("".join(lines[:2]))
        with subprocess.Popen([THYROFLOW, "serve", study, "--json"], stdout=subprocess.PIPE) as up:
            assert up.stdout
            try:
                while up.stdout.readline() not in (b"}\n", b""):
                    continue
                what, out = "`score` of one case while `serve` runs", folder / "out.csv"
                report(what, 10, "score", study, one, "--out", out)
                print_idle(up.pid)
            finally:
                up.terminate()
        os.environ["PREFECT_HOME"] = scratch
        print_cold_score(study, one, "--out", out)


if __name__ == "__main__":
    main()
