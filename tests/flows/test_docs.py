"""The manual's study files, commands and links are run or followed."""

import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from tests.flows.studies import patients, spoken
from thyroflow.flows.cli import app
from thyroflow.tasks.study.file import load_study

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    lines = "".join(blocks(page, "(?:console|sh|bash)")).replace("\\\n", "").splitlines()
    found = (re.match(r"(?:\$ )?(?:\w+=\S+ )*thyroflow (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_holds_valid_study_files_commands_and_links(page, tmp_path):
    for text in blocks(page, "toml"):
        if text.startswith("name ="):
            (tmp_path / "study.toml").write_text(text)
            assert load_study(tmp_path / "study.toml").name
    for name, *arguments in commands(page):
        get_command(app).commands[name].make_context(name, arguments)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_command_and_page_is_listed():
    listed = (ROOT / "docs/commands.md").read_text()
    assert [c.name for c in app.registered_commands if f"`{c.name}" not in listed] == []
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if str(page.relative_to(ROOT)) not in readme] == []


@pytest.mark.usefixtures("home")
def test_the_first_study_and_the_python_page_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients(500, 0).to_excel("cases.xlsx", index=False)
    patients(400, 1).to_excel("other-site.xlsx", index=False)
    new = patients(5, 2).assign(case_id=lambda table: [f"N-{n}" for n in table.index])
    new.drop(columns="malignant").to_excel("new-cases.xlsx", index=False)
    new[["case_id", "malignant"]].to_excel("diagnoses.xlsx", index=False)
    said = [spoken(*command) for command in commands(ROOT / "docs/first-study.md")]
    assert "promoted" in said[-1]

    names = {}
    exec("".join(blocks(ROOT / "docs/python.md", "python")), names)
    assert names["trained"].promoted
    assert names["scores"].risk.equals(names["model"].predict(names["new"]).risk)
