"""The console in Chromium, from the address that `serve` prints, by links and buttons alone."""

import os
import re
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.browser import chromium, watched
from tests.console.clients import PASSWORD
from tests.console.served import BOX, HOSTILE, MARK, hostile_cohort, served_doubts
from tests.flows.studies import read
from tests.infra.processes import eventually
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.runs import start_run
from thyroflow.flows.steps.cohort import assemble_cohort
from thyroflow.flows.steps.extraction import Extraction

pytestmark = pytest.mark.slow

PATIENCE_MS = 300_000
DESKTOP, PHONE = {"width": 1280, "height": 860}, {"width": 375, "height": 760}
_FAULTS = """() => [
    ...(document.documentElement.scrollWidth > innerWidth ? ["wider than the window"] : []),
    ...[...document.images].filter(image => !image.naturalWidth || !image.alt).map(() => "image"),
    ...[...document.querySelectorAll("input:not([type=hidden]), select, textarea")]
        .filter(field => !field.labels.length && !field.ariaLabel).map(field => field.name),
]"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as running:
        yield running


@contextmanager
def signed_in(browser, served, name):
    with browser.new_context(viewport=DESKTOP) as context:
        page, addresses = context.new_page(), []
        page.set_default_timeout(PATIENCE_MS)
        found = watched(page, lambda address: address.startswith(f"{served.url}/"))
        page.on("request", lambda request: addresses.append(request.url))
        page.on("dialog", lambda dialog: found.errors.append(dialog.message) or dialog.dismiss())
        page.goto(served.url)
        look(page, "sign-in")
        expect(page.get_by_label("Name")).to_be_focused()
        for text, key in ((name, "Tab"), (PASSWORD, "Enter")):
            page.keyboard.insert_text(text)
            page.keyboard.press(key)
        expect(page.locator("h1")).to_have_text("Studies")
        yield page
        assert [error for error in found.errors if "status of 409" not in error] == []
        assert found.requests == []
        assert not [address for address in addresses if re.search(f"{MARK}|synthetic-1-", address)]


def look(page, name):
    """Check a screen at both widths. With $SCREENSHOTS, save it in that folder."""
    page.wait_for_load_state()
    expect(page.locator("#evidence[aria-busy]")).to_have_count(0)
    for size in (PHONE, DESKTOP):
        page.set_viewport_size(size)
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{size['width']}.png"), full_page=True)
        assert page.evaluate(_FAULTS) == [], (name, size)
    assert MARK not in page.title()


def follow(page, *labels):
    for label in labels:
        page.get_by_role("link", name=label, exact=isinstance(label, str)).first.click()
        page.wait_for_load_state()


def press(page, label):
    page.get_by_role("button", name=label).click()
    page.wait_for_load_state()


def by_keyboard(page, label):
    for _ in range(100):
        page.keyboard.press("Tab")
        name = "(e => (e.labels?.[0] ?? e).innerText.trim())(document.activeElement)"
        if page.evaluate(name) == label:
            return
    pytest.fail(f"Tab does not reach {label}")


def test_a_viewer_sees_every_screen_of_a_study_with_nothing_in_it(browser, served):
    with signed_in(browser, served, "viewer1") as page:
        look(page, "studies-viewer")
        follow(page, served.untrained.name)
        expect(page.locator(".notice.bad")).to_contain_text("No champion")
        assert page.locator(".good").count() == page.get_by_role("link", name="Cases").count() == 0
        for screen in ("Overview", "Versions", "Performance", "Runs", "History", "API"):
            follow(page, screen)
            expect(page.locator("h1")).to_have_text(screen)
            look(page, f"empty-{screen.lower()}")
        follow(page, "viewer1 viewer")
        look(page, "account")
        press(page, "Sign out")
        page.go_back()
        expect(page.locator("h1")).to_have_text("Sign in")


def test_a_reviewer_works_through_the_cases(browser, served):
    files, table = served.nodules, read(served.nodules.folder / "inbox/monday.csv")
    with signed_in(browser, served, "reviewer1") as page:
        look(page, "studies")
        follow(page, served.untrained.name, "Cases")
        look(page, "empty-cases")
        follow(page, "Studies", files.name)
        look(page, "overview")
        follow(page, re.compile("to look at"))
        lost = page.get_by_role("row", name=table.case_id[0])
        expect(lost).to_contain_text(
            re.compile("not-exported.png does not exist.*monday.csv row 2")
        )
        look(page, "cases-without-risk")
        follow(page, table.case_id[0])
        look(page, "case-rejected")

        follow(page, "Overview")
        page.locator("tbody a").first.click()
        expect(page.locator("tbody tr")).to_have_count(10)
        look(page, "cases")
        page.get_by_label("Status").select_option("Scored")
        page.get_by_label("Order").select_option("Highest risk first")
        press(page, "Show")
        with page.expect_download() as download:
            follow(page, "Download as CSV")
        listed, delivered = pd.read_csv(download.value.path()), files.outbox().dropna(subset="risk")
        assert list(listed.case_id) == list(page.locator("tbody th").all_inner_texts())
        assert list(listed.risk) == pytest.approx(sorted(delivered.risk, reverse=True))

        confirmed, redrawn = listed.case_id[0], listed.case_id.iloc[-1]
        follow(page, confirmed)
        look(page, "case")
        expect(page.locator(".result")).to_contain_text(
            re.compile("Risk of malignant.*threshold", re.S)
        )
        by_keyboard(page, "Confirm the outline")
        page.keyboard.press("Enter")
        expect(page.locator("#evidence")).to_contain_text("Confirmed by reviewer1")
        by_keyboard(page, "malignant: 1 (positive)")
        page.keyboard.press("Space")
        page.keyboard.press("Enter")
        expect(page.locator(".beside")).to_contain_text("reviewer1 recorded 1")

        follow(page, "Cases")
        page.get_by_role("searchbox").fill(redrawn.upper())
        press(page, "Search")
        expect(page.locator("tbody tr")).to_have_count(1)
        look(page, "cases-found")
        follow(page, redrawn)
        page.get_by_label("(negative)").check()
        press(page, "Record the diagnosis")
        old = table.set_index("case_id").loc[redrawn, BOX].astype(int)
        drawn = drag_wider(page, 4)
        assert list(drawn) == pytest.approx(list(old.add([-4, -4, 4, 4])), abs=1)
        expect(page.get_by_role("button", name="Confirm the outline")).to_be_disabled()
        look(page, "case-redrawing")
        press(page, "Score the new box")
        expect(page.locator("#rescoring")).to_be_visible()
        expect(page.locator("#evidence")).to_contain_text("Redrawn by reviewer1")
        expect(page.locator("main > section tbody tr")).to_have_count(2)
        look(page, "case-redrawn")

        # A box beside the picture was rejected. A new one mends that, also when it is typed.
        follow(page, "Cases", table.case_id[1])
        right = table.loc[1, BOX].astype(int) - [5000, 0, 5000, 0]
        for label, edge in zip(("Left", "Top", "Right", "Bottom"), right, strict=True):
            page.get_by_label(label).fill(str(right.xmin + 1 if label == "Right" else edge))
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_have_text("That could not be done")
        look(page, "refused")
        press(page, "Go back")
        for label, edge in zip(("Left", "Top", "Right", "Bottom"), right, strict=True):
            page.get_by_label(label).fill(str(edge))
        page.keyboard.press("Enter")
        expect(page.locator("#evidence")).to_contain_text("Redrawn by reviewer1")
        expect(page.locator(".result")).not_to_contain_text("Rejected")

        # The table still has the old boxes. Saving it again must not bring them back.
        table.loc[table.case_id == confirmed, "age"] += 1
        table.loc[table.case_id == redrawn, "age"] += 1
        files.save("inbox/monday.csv", table)
        follow(page, "Runs")
        press(page, "Score the inbox now")
        expect(page.locator("#run")).to_contain_text("Completed")
        look(page, "run")
        prefect = page.get_by_role("link", name="Open in Prefect").get_attribute("href")
        run = page.url.rpartition("/")[2]
        assert prefect.startswith(served.announced["serving"]["prefect"]) and run in prefect
        with browser.new_page() as other:
            other.goto(prefect)
            password = (served.home / "password").read_text().strip()
            other.locator("input[type=password]").fill(f"thyroflow:{password}", timeout=PATIENCE_MS)
            other.keyboard.press("Enter")
            expect(other.locator("body")).to_contain_text(f"score {files.name}")
        follow(page, "Performance")
        expect(page.locator("main")).to_contain_text("1 (champion)")
        look(page, "performance")

    times = files.outbox().case_id.value_counts()
    assert (times[confirmed], times[redrawn], times[table.case_id[1]], times.sum()) == (2, 3, 2, 14)
    with start_run(StudyContext.open(files.study, served.home)) as run:
        cohort = assemble_cohort(run, Extraction(run.extractor, run.workers))
    boxes = {case.case_id: [case.numbers[name] for name in BOX] for case in cohort.cases}
    assert boxes[redrawn] == drawn
    assert boxes[confirmed] == list(table.set_index("case_id").loc[confirmed, BOX])


def drag_wider(page, pixels):
    """Returns the box that the page then holds."""
    picture = page.locator(".frame")
    picture.scroll_into_view_if_needed()
    corners = picture.locator(".scored").evaluate(
        """(box, by) => {
            const {x, y, width, height} = box.getBBox();
            return [[x - by, y - by], [x + width + by, y + height + by]]
                .map(at => new DOMPoint(...at).matrixTransform(box.getScreenCTM()))
                .map(at => [at.x, at.y]);
        }""",
        pixels,
    )
    page.mouse.move(*corners[1])
    page.mouse.down()
    page.mouse.move(*corners[0], steps=3)
    page.mouse.up()
    return [int(page.locator(f"[name={name}]").input_value()) for name in BOX]


def test_confirming_a_doubted_outline_has_the_case_scored(browser, tmp_path):
    with served_doubts(tmp_path) as served, signed_in(browser, served, "reviewer1") as page:
        (doubted,) = served.files.outbox().itertuples()
        assert doubted.reason_code == "misplaced_outline"
        follow(page, served.files.name, re.compile("to look at"), doubted.case_id)
        look(page, "case-doubted")
        expect(page.locator("#confirm .primary")).to_have_count(0)
        press(page, "Confirm the outline")
        expect(page.locator(".result")).to_contain_text("Risk of malignant")
        expect(page.locator("#evidence")).to_contain_text("Confirmed by reviewer1")
        look(page, "case-doubt-lifted")
        eventually(lambda: len(served.files.outbox()) == 2)
        again = served.files.outbox().iloc[-1]
        assert again.status == "scored"
        assert (again.outline, *again[BOX]) == ("drawn", 120, 70, 165, 105)


def test_two_approvers_promote_and_one_rolls_back(browser, served):
    files = served.clinical
    files.save("cohort.csv", hostile_cohort(400).iloc[20:])

    def approve(page, button):
        follow(page, "Versions", "Version 2")
        page.get_by_label("Why it should be promoted").fill(HOSTILE)
        for override in page.get_by_role("checkbox").all():
            override.check()
        look(page, f"version-{button.lower()}")
        press(page, f"{button} version 2")

    with signed_in(browser, served, "approver1") as page:
        follow(page, files.name)
        expect(page.locator("main")).to_contain_text(f"{MARK}-notes.csv")
        look(page, "overview-failing")
        follow(page, "Cases", "Next page", "Previous page")
        look(page, "cases-hostile")
        follow(page, f"={HOSTILE}")
        look(page, "case-hostile")
        follow(page, "Next case →", "Runs")
        press(page, "Train a new version")
        look(page, "run-waiting")
        follow(page, "See the versions")
        look(page, "versions")
        mlflow = page.get_by_role("link", name="MLflow").get_attribute("href")
        assert mlflow == f"{served.announced['serving']['mlflow']}/#/models/{files.name}"
        press(page, "Show side by side")
        expect(page.locator("h1")).to_have_text("Version 1 beside version 2")
        look(page, "compare")
        approve(page, "Approve")
        expect(page.locator("main")).to_contain_text("Ask another approver")
        assert api.status(files.study, home=served.home).champion == 1

    with signed_in(browser, served, "approver2") as page:
        follow(page, files.name)
        approve(page, "Promote")
        expect(page.get_by_role("status")).to_contain_text("Version 2 is now the champion")
        api.score_inbox(files.study, rescore=True, home=served.home)
        page.get_by_text("Roll back").click()
        page.get_by_label("Why it is withdrawn").fill("Too many false alarms")
        look(page, "version-champion")
        press(page, "Withdraw version 2")
        expect(page.get_by_role("status")).to_contain_text("Version 1 is the champion")
        look(page, "version-withdrawn")
        follow(page, "Read the report")
        expect(page.locator("body > :first-child")).to_contain_text("Today: Withdrawn")
        look(page, "report")
        follow(page, "Back to version 2", "Cases")
        assert page.locator(".risk").count() <= 1 < page.get_by_text("was withdrawn").count()
        follow(page, f"={HOSTILE}")
        look(page, "case-withdrawn")
        follow(page, "Runs")
        look(page, "runs")
        follow(page, "History")
        for words in ("by approver1", "by approver2", HOSTILE, "Too many false alarms"):
            expect(page.locator("main")).to_contain_text(words)
        look(page, "history")
        follow(page, "People")
        look(page, "people")
        page.get_by_role("row", name="approver2").get_by_role("link").click()
        for words in ("Promoted", "Rolled back", "Viewed case", f"Case ={HOSTILE}", "Signed in"):
            expect(page.locator("tbody")).to_contain_text(words)
        look(page, "audit")
    assert api.score_inbox(files.study, home=served.home).rescored >= 50
