"""Synthetic studies, and the command line, for the tests of the flows."""

import json
import os
import re
import signal
import subprocess
import sys
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from typer.testing import CliRunner

from thyroflow.flows.cli import app
from thyroflow.flows.runs import with_prefect
from thyroflow.infra.execution.reaper import kill_tree
from thyroflow.tasks.synthetic import clinical

THYROFLOW = Path(sys.executable).with_name("thyroflow")
NEVER = "0 0 29 2 *"


@dataclass
class Files:
    """A study's folder. Each has a name of its own, so that many can share one home."""

    folder: Path
    name: str

    @classmethod
    def new(cls, folder, kind="synthetic"):
        (folder / "inbox").mkdir(parents=True, exist_ok=True)
        return cls(folder, f"{kind}-{uuid.uuid4().hex[:8]}")

    @property
    def study(self):
        return self.folder / "study.toml"

    def write(
        self, cohort, *, method="clinical", more="", schedule="", cron=NEVER, table="cohort.csv"
    ):
        self.study.write_text(
            f'name = "{self.name}"\nmethod = "{method}"\n'
            f'[schedule]\nsettle_seconds = 0\nscore = "{cron}"\n{schedule}\n'
            f"[cohort]\ntable = {json.dumps(str(table))}\n{cohort}\n{more}\n"
        )
        return self

    def edit(self, pattern, replacement):
        text, count = re.subn(pattern, replacement, self.study.read_text())
        assert count == 1
        self.study.write_text(text)

    def save(self, name, table):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        table.to_csv(path, index=False)
        return path

    def outbox(self):
        """Every row that was delivered, oldest first."""
        files = sorted((self.folder / "scores").glob("*.csv"), key=_run_number)
        return pd.concat([read(file) for file in files], ignore_index=True) if files else None


def _run_number(file):
    return int(file.stem.rpartition("run")[2])


def read(path):
    texts = dict.fromkeys(["case_id", "patient_id", "reason"], str)
    return pd.read_csv(path, dtype=texts).fillna({"reason": ""})


def patients(count, seed):
    return clinical.generate(None, count, seed)


def new_cases(count, seed):
    """Exactly `count` cases, without outcomes."""
    return patients(count, seed).drop(columns="malignant").head(count)


def clinical_study(
    folder, cohort=None, *, covariates=("age", "sex", "size_mm", "tirads"), **options
):
    files = Files.new(folder)
    files.save("cohort.csv", patients(400, 0) if cohort is None else cohort)
    options["more"] = "[model]\nrepeats = 3\n" + options.get("more", "")
    return files.write(f'outcome = "malignant"\ncovariates = {json.dumps(covariates)}', **options)


def cli(*arguments, code=0):
    """Run a command in this process, and return its JSON."""
    done = CliRunner().invoke(app, [*map(str, arguments), "--json"])
    assert done.exit_code == code, done.output
    return json.loads(done.stdout)


def spoken(*arguments, code=0):
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == code, done.output
    return done.output


def checks(result):
    return {check["name"]: check["verdict"] for check in result["checks"]}


@contextmanager
def started(home, *arguments, **variables):
    """A command in a process of its own, which is killed after the block."""
    with subprocess.Popen(
        [THYROFLOW, *arguments, "--json"],
        env={**os.environ, "THYROFLOW_HOME": str(home), **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A job in the background inherits a SIGINT that is ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        finally:
            kill_tree(process)


@contextmanager
def serving(home, *studies):
    """Yields the process of `serve`, and what it announced."""
    with started(home, "serve", *studies) as process:
        lines = []
        while lines[-1:] != ["}\n"]:
            lines.append(process.stdout.readline())
            assert lines[-1], process.stderr.read()
        yield process, json.loads("".join(lines))


def in_prefect(home, ask):
    from prefect.client.orchestration import get_client

    with with_prefect(home), get_client(sync_client=True) as client:
        return ask(client)
