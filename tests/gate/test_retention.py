from datetime import timedelta

from thyroflow.flows import api
from thyroflow.flows.context import StudyContext
from thyroflow.registry.orm import now
from thyroflow.registry.versions import VerdictRecord


def test_only_old_reports_that_nothing_rests_on_are_removed(files):
    for seed in (1, 2):
        files.edit(r"repeats = 3(\nseed = .)?", f"repeats = 3\nseed = {seed}")
        api.train(files.study)
    before = api.history(files.study)
    api.prune()
    assert [version.report.exists() for version in before.versions] == [True] * 3
    with StudyContext.open(files.study).write() as tx:
        tx.update(VerdictRecord, at=now() - timedelta(days=91))
    api.prune()
    assert [version.report.exists() for version in before.versions] == [True, False, True]
    assert api.history(files.study).versions == before.versions
