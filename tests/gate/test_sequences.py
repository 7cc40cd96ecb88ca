"""Whatever people do and in whatever order, the gate's two promises hold.

The test keeps its own books: who each ID really is, and what each version really is.
"""

import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.flows.studies import clinical_study, patients
from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.flows.steps import training

SPELLINGS = (str, str.upper, lambda name: name.replace("-0", "-"), lambda name: f"x{name[::-1]}")
COVARIATES = (["age", "tirads"], ["age", "size_mm", "tirads"], ["sex", "tirads", "neutrophils"])
SITES = {
    "alike": patients(120, 1),
    "inverted": patients(120, 2).eval("malignant = 1 - malignant"),
    "own": patients(260, 0),
}


class Study(RuleBasedStateMachine):
    def __init__(self, folder, reports, fitted):
        super().__init__()
        self.reports, self.fitted, self.seen = reports, fitted, len(reports)
        self.person = {}
        self.cohort, self.covariates, self.seed = self.spelt(SITES["own"], str), COVARIATES[0], 0
        self.files = clinical_study(Path(tempfile.mkdtemp(dir=folder)), self.cohort)
        self.models, self.withdrawn, self.overridden = {}, set(), set()
        self.failed = defaultdict(set)
        self.champion, self.nights = None, 0
        self.write()

    def spelt(self, table, spelling):
        people = table.patient_id.map(lambda name: self.person.get(name, name))
        self.person |= dict(zip(people.map(spelling), people, strict=True))
        return table.assign(patient_id=people.map(spelling), case_id=table.case_id.map(spelling))

    def write(self):
        self.files.save("cohort.csv", self.cohort)
        self.files.write(
            f'outcome = "malignant"\ncovariates = {self.covariates}',
            more=f"[model]\nrepeats = 1\nseed = {self.seed}",
            schedule="auto_promote = true",
        )

    def run(self, command, *arguments, **options):
        with suppress(api.InputError):
            return command(self.files.study, *arguments, **options)

    @initialize(mishap=st.sampled_from(["rollback", "failure", None]))
    def start(self, mishap):
        """Chance alone seldom tries again straight after a mishap, and people always do."""
        assert api.train(self.files.study, promote=True).promoted
        self.the_promises_hold()
        if mishap == "rollback":
            self.rollback()
        elif mishap == "failure":
            self.validate("inverted", str, separate=False, back=0)
        if mishap:
            self.train(promote=True, seed=1)

    @rule(promote=st.booleans(), seed=st.integers(0, 2))
    def train(self, promote, seed):
        self.seed = seed
        self.write()
        api.train(self.files.study, promote=promote)

    @rule()
    def retrain(self):
        api.retrain(self.files.study)

    @rule(
        site=st.sampled_from(sorted(SITES)),
        spelling=st.sampled_from(SPELLINGS),
        separate=st.booleans(),
        back=st.integers(0, 2),
    )
    def validate(self, site, spelling, separate, back):
        table, version = self.spelt(SITES[site], spelling), max(len(self.models) - back, 1)
        result = api.validate(self.files.study, table, version=version, separate_ids=separate)
        failed = {check.name for check in result.checks if check.verdict == "fail"}
        if failed - {"champion"}:
            self.failed[self.models[version]].add((site, spelling))
        elif result.verdict == "pass":
            self.failed[self.models[version]].discard((site, spelling))

    @rule(back=st.integers(0, 2), override=st.sampled_from([None, None, "on my head"]))
    def promote(self, back, override):
        result = self.run(api.promote, version=max(len(self.models) - back, 1), override=override)
        if result and result.override:
            self.overridden.add(result.version)

    @rule()
    def rollback(self):
        if result := self.run(api.rollback, "a test"):
            self.withdrawn.add(self.models[result.withdrawn])

    @rule(again=st.booleans())
    def outcomes(self, again):
        self.nights += 1
        table = SITES["own"].head(15) if again else patients(15, 10 + self.nights)
        table = self.spelt(table, lambda name: f"night{self.nights}-{name}")
        self.run(api.score, table)
        self.run(api.outcomes, table[["case_id", "malignant"]])

    @rule(covariates=st.sampled_from(COVARIATES))
    def edit(self, covariates):
        self.covariates = covariates
        self.write()

    @rule(spelling=st.sampled_from(SPELLINGS[1:]), site=st.sampled_from(["own", "alike"]))
    def copy_rows_into_the_cohort(self, spelling, site):
        copies = self.spelt(SITES[site].head(40), spelling)
        self.cohort = pd.concat([self.cohort, copies]).drop_duplicates("case_id")
        self.write()

    @invariant()
    def the_promises_hold(self):
        if self.fitted:
            people = sorted(self.person[case.patient_id] for case in self.fitted.pop())
            self.models[len(self.models) + 1] = tuple(self.covariates), tuple(people)
        for report in self.reports[self.seen :]:
            judged = {self.person[cells["patient_id"]] for cells in report.evidence.cells}
            rival = report.evidence.champion
            for version in filter(None, [report.version, rival and rival.version]):
                assert judged.isdisjoint(self.models[version][1])
        self.seen = len(self.reports)
        champion = StudyContext.open(self.files.study).promotions().champion
        if champion not in (None, self.champion, *self.overridden):
            assert self.models[champion] not in self.withdrawn
            assert not self.failed[self.models[champion]]
        self.champion = champion


@pytest.mark.parametrize(
    "sequences", [pytest.param(5, marks=pytest.mark.slow), pytest.param(40, marks=pytest.mark.long)]
)
def test_no_sequence_judges_a_trained_case_or_revives_a_failed_model(
    sequences, tmp_path, reports, monkeypatch
):
    fitted, fit = [], training.fit_scorer

    def recording(study, extractor, schema, cases, *more):
        fitted.append(cases)
        return fit(study, extractor, schema, cases, *more)

    monkeypatch.setattr(training, "fit_scorer", recording)
    options = settings(
        max_examples=sequences,
        stateful_step_count=20,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Study(tmp_path, reports, fitted), settings=options)
