"""How long people wait for a command: `python -m benchmarks.commands`.

Wall time of the installed program, beside a Python that only imports pandas and SQLAlchemy.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import wall_seconds

THYROFLOW = Path(sys.executable).with_name("thyroflow")


def seconds(*command: str | Path, repeats: int = 3) -> float:
    def run() -> None:
        subprocess.run(command, check=True, capture_output=True)

    return sorted(wall_seconds(run) for _ in range(repeats))[repeats // 2]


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
            finally:
                up.terminate()


if __name__ == "__main__":
    main()
