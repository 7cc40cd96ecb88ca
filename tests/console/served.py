"""A real `serve` with three synthetic studies, and a person in each role."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import httpx
from PIL import Image

from tests.console.clients import PASSWORD, sign_in
from tests.flows.studies import Files, clinical_study, new_cases, patients, serving
from tests.infra.homes import new_home
from thyroflow.flows import api
from thyroflow.flows.commands.users import add_user, issue_token
from thyroflow.registry.actor import Actor
from thyroflow.tasks.synthetic import ultrasound

HOSTILE = "<img src=x onerror=alert(1)>\"'{{7*7}}"
MARK = "zq"
"""In every patient's ID of the inboxes, and in nothing else."""
PEOPLE = {
    "viewer1": "viewer",
    "reviewer1": "reviewer",
    "approver1": "approver",
    "approver2": "approver",
}
BOX = ["xmin", "ymin", "xmax", "ymax"]


@dataclass(frozen=True)
class Served:
    home: Path
    url: str
    announced: dict
    tokens: dict[str, str]
    nodules: Files
    """Ultrasound with boxes."""
    clinical: Files
    """With hostile text, and two approvals."""
    untrained: Files

    def client(self, name=None):
        """Signed in with a cookie."""
        client = httpx.Client(base_url=self.url, trust_env=False, timeout=300)
        assert name is None or sign_in(client, name).status_code == 303
        return client

    def api(self, name):
        client = self.client()
        client.headers["Authorization"] = f"Bearer {self.tokens[name]}"
        return client


def with_boxes(folder, count, seed):
    table = ultrasound.generate(folder, count, seed)
    return table[["case_id", "patient_id", "image", *BOX, "pixel_mm", "age", "malignant"]].copy()


def _nodules(folder):
    files = Files.new(folder)
    files.name = "synthetic-nodules"
    files.save("cohort.csv", with_boxes(folder, 120, 0))
    new = with_boxes(folder / "inbox", 10, 1).drop(columns="malignant")
    new["patient_id"] = [f"{MARK}-{n}" for n in range(len(new))]
    new.loc[0, "image"] = "scans/not-exported.png"
    new.loc[1, ["xmin", "xmax"]] += 5000
    files.save("inbox/monday.csv", new)
    more = '[model]\nlearner = "logistic"\nrepeats = 1\n[gate]\nmin_patients = 5\n'
    cohort = 'outcome = "malignant"\ncovariates = ["age"]'
    return files.write(cohort, method="ultrasound-radiomics", more=more)


def hostile_cohort(count):
    cohort = patients(count, 0)
    return cohort.assign(sex=cohort.sex.replace({"M": HOSTILE}))


def _clinical(folder):
    files = clinical_study(folder, hostile_cohort(400), more="[gate]\napprovals = 2\n")
    new = new_cases(60, 1).astype({"age": object})
    new["patient_id"] = f"{MARK}-" + new.patient_id
    new["sex"] = new.sex.replace({"M": HOSTILE})
    new.loc[59, ["case_id", "patient_id", "sex"]] = f"={HOSTILE}", f"{MARK}{HOSTILE}", HOSTILE
    new.loc[58, "age"] = f"{MARK}<script>alert(2)</script>"
    files.save("inbox/cases.csv", new)
    (folder / f"inbox/{MARK}-notes.csv").write_text("remark\nno table of cases\n")
    return files


@contextmanager
def served_studies(folder):
    home = new_home(folder / "home").path
    studies = (
        _nodules(folder / "us"),
        _clinical(folder / "clinical"),
        clinical_study(folder / "new"),
    )
    for name, role in PEOPLE.items():
        add_user(name, role, PASSWORD, home=home)
    tokens = {name: issue_token(name, home=home).token for name in PEOPLE}
    with serving(home, *(files.study for files in studies)) as (_, announced):
        for files in studies[:2]:
            api.train(files.study, home=home)
            for name in ("approver1", "approver2"):
                reason = f"{MARK} {HOSTILE}"
                api.promote(files.study, override=reason, actor=Actor(name), home=home)
            api.score_inbox(files.study, home=home)
        yield Served(home, announced["console_url"], announced, tokens, *studies)


@contextmanager
def served_doubts(folder):
    """A study with an outliner, whose one new case has its box beside the nodule."""
    home, files = new_home(folder / "home").path, Files.new(folder)
    files.save("cohort.csv", with_boxes(folder, 160, 0))
    new = with_boxes(folder / "inbox", 1, 1).drop(columns="malignant")[:1].assign(pixel_mm=0.16)
    scan = ultrasound.render(ultrasound.Phantom(7, 6, aside=-7), 0.16).grey
    Image.fromarray(scan).save(folder / "inbox" / new.image[0])
    new[BOX] = 120, 70, 165, 105
    files.save("inbox/monday.csv", new)
    more = '[model]\nlearner = "logistic"\nrepeats = 1\n[gate]\nmin_patients = 5\n'
    more += '[outline]\nlearn = true\nbackbone = "small"\nepochs = 8\n'
    files.write('outcome = "malignant"', method="ultrasound-radiomics", more=more)
    add_user("reviewer1", "reviewer", PASSWORD, home=home)
    with serving(home, files.study) as (_, announced):
        api.train(files.study, home=home)
        api.promote(files.study, override="Synthetic", home=home)
        api.score_inbox(files.study, home=home)
        yield SimpleNamespace(url=announced["console_url"], files=files)
