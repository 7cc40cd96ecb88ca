"""A trained study with a fresh ledger, beside a fresh Orthanc."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass

import pandas as pd
import pytest

from tests.flows.studies import Files
from tests.gate.serverless import serverless
from tests.pacs.examinations import ct_study, ultrasound_study
from tests.pacs.orthanc import Orthanc
from thyroflow.flows import api
from thyroflow.flows.commands.case import confirm_outline, view_case
from thyroflow.flows.commands.worklist import Selection, worklist
from thyroflow.flows.context import StudyContext
from thyroflow.registry.alerts import open_alerts

PACS = '[pacs]\ndescription = "*thyroid*"\nsend = true\n'


@contextmanager
def without_servers(home):
    """Cohorts this small cannot show the gate that their outliners are good, so it is not asked."""
    with serverless(home), pytest.MonkeyPatch.context() as patch:
        patch.setattr("thyroflow.flows.steps.scoring.gives_automatic", lambda *_: True)
        yield


def train(folder, kind):
    if not (folder / kind / "trained").exists():
        (folder / kind).mkdir(parents=True)
        with without_servers(folder / kind / "home"):
            files = {"us": ultrasound_study, "ct": ct_study}[kind](folder / kind / "study")
        (folder / kind / "trained").write_text(files.name)
    return folder / kind


@dataclass
class Site:
    files: Files
    home: object
    pacs: Orthanc | None = None

    @classmethod
    def copied(cls, trained, folder):
        shutil.copytree(trained / "home", folder / "home")
        shutil.copytree(trained / "study", folder / "study")
        files = Files(folder / "study", (trained / "trained").read_text())
        api.move(files.study, home=folder / "home")
        return cls(files, folder / "home")

    @property
    def context(self):
        return StudyContext.open(self.files.study)

    def connect(self, pacs, protocol, keys=""):
        self.pacs = pacs
        (self.home / "settings.toml").write_text(pacs.settings(protocol))
        self.files.study.write_text(self.files.study.read_text() + PACS + keys)
        return self

    def schedule(self, line):
        self.files.edit(r"\[schedule\]\n", f"[schedule]\n{line}\n")

    def table(self, name, *rows):
        self.files.save(f"inbox/{name}", pd.DataFrame(rows))

    def drop(self, folder, *datasets):
        (self.files.folder / "inbox" / folder).mkdir(exist_ok=True)
        for each in datasets:
            each.save_as(
                self.files.folder / "inbox" / folder / each.SOPInstanceUID[-12:],
                enforce_file_format=True,
            )

    def night(self, **options):
        return api.score_inbox(self.files.study, **options)

    def confirm(self, *case_ids):
        """By default every case that has a risk and is not confirmed."""
        for case in worklist(self.context, Selection()).cases:
            if (
                case.risk is not None
                and case.outline != "confirmed"
                and (not case_ids or case.case_id in case_ids)
            ):
                confirm_outline(self.context, case.id)

    def present(self, visit):
        (case,) = worklist(self.context, Selection(), visit.patient_id).cases
        return view_case(self.context, case.id)

    def alerts(self):
        with self.context.read() as tx:
            return {(alert.kind.value, alert.key): alert.message for alert in open_alerts(tx)}

    def staged(self):
        return sorted(path for path in (self.home / "staging").rglob("*") if path.is_file())

    def holds(self, *words):
        """The files of the home that have any of the words."""
        files = (path for path in self.home.rglob("*") if path.is_file())
        return [path.name for path in files if any(w.encode() in path.read_bytes() for w in words)]
