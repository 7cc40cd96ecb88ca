"""From cases to their features: digest the files, look in the cache, share out the rest."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from thyroflow.flows.steps import measuring
from thyroflow.flows.steps.feature_cache import FeatureCache, cache_key
from thyroflow.flows.steps.measuring import Job, Task
from thyroflow.flows.steps.workers import Workers
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution import WorkerFailure
from thyroflow.registry.files import CaseFiles, case_files
from thyroflow.registry.records import Record
from thyroflow.tasks.core.case import Case
from thyroflow.tasks.core.case_errors import case_errors
from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.core.extractor import Extractor, Features, Overlay, Part
from thyroflow.tasks.scoring.feature_table import Measured
from thyroflow.tasks.tables.cases import case_from_cells
from thyroflow.tasks.tables.schema import TableSchema

GONE = "Its files are gone, or have changed, since it was recorded."
_READERS = 4

Outcome = Features | CaseError | WorkerFailure


@dataclass(frozen=True)
class Found:
    """A case whose files have been looked at, and that may yet have to be measured."""

    measured: Measured
    files: CaseFiles | None = None
    """None where there is nothing to read: the case is rejected, or its features are known."""

    def refused(self, problem: str) -> "Found":
        """For a fault of its row, which no later look at its files can mend."""
        case = replace(self.measured.case, problem=problem)
        return Found(replace(self.measured, case=case, problem=problem))


@dataclass(frozen=True)
class Extraction:
    extractor: Extractor
    workers: Workers

    @cached_property
    def _job(self) -> Job:
        return Job(self.extractor, FeatureCache(self.workers.home.cache))

    def run(self, cases: Sequence[Case]) -> list[Measured]:
        return self.measure(self.identify(cases))

    def locate(self, case: Case) -> Found:
        """Find a case's files and stamp them, reading no more than their headers."""
        measured = Measured(case, problem=case.problem)
        if not case.files:
            return Found(measured)
        try:
            with case_errors(ServiceError):
                return Found(measured, case_files(self.extractor, case))
        except CaseError as error:
            return Found(measured.rejected(case.problem or str(error)))

    def digest(self, located: Sequence[Found]) -> list[Found]:
        if not any(found.files for found in located):
            return list(located)
        with ThreadPoolExecutor(_READERS) as pool:
            return list(pool.map(self._digest, located))

    def identify(self, cases: Sequence[Case]) -> list[Found]:
        return self.digest([self.locate(case) for case in cases])

    def recall(self, record: Record, layout: TableSchema) -> Found:
        """A case from the ledger. Cached features stand in for files that are gone."""
        case = case_from_cells(record.cells, record.place, layout, self.extractor, record.outcome)
        if case.problem or not case.files:
            return Found(Measured(case, images=record.images, problem=case.problem))
        if case.files.keys() <= record.digests.keys():
            known = self._with_digests(Measured(case), {c: record.digests[c] for c in case.files})
            if features := self._job.cache.get(str(known.cache_key)):
                return Found(replace(known, features=features))
        found = self._digest(self.locate(case))
        digests = found.measured.digests
        if digests and all(
            record.digests.get(c, digest) == digest for c, digest in digests.items()
        ):
            return found
        return Found(Measured(case, record.digests, record.images, problem=GONE))

    def measure(self, cases: Sequence[Found]) -> list[Measured]:
        tasks = {
            key: Task(key, found.files)
            for found in cases
            if found.files and (key := found.measured.cache_key)
        }
        done: dict[str, Outcome] = {key: f for key in tasks if (f := self._job.cache.get(key))}
        done |= self._extract([task for key, task in tasks.items() if key not in done])
        return [
            _settled(found.measured, done[str(found.measured.cache_key)])
            if found.files
            else found.measured
            for found in cases
        ]

    def draw(self, cases: Sequence[Found]) -> list[Sequence[Overlay]]:
        """Pictures of measured cases; none of a case whose files cannot be read any more."""
        tasks = {
            row: Task(str(found.measured.cache_key), found.files)
            for row, found in enumerate(cases)
            if found.files
        }
        drawn = self.workers.map("Drawing", measuring.draw, self._job, list(tasks.values()))
        good = {
            row: each
            for row, each in zip(tasks, drawn, strict=True)
            if not isinstance(each, CaseError | WorkerFailure)
        }
        return [good.get(row, ()) for row in range(len(cases))]

    def _digest(self, found: Found) -> Found:
        measured = found.measured
        if found.files is None:
            return found
        try:
            with case_errors(ServiceError):
                measured = self._with_digests(measured, found.files.digests(self._job.cache.store))
        except CaseError as error:
            measured = measured.rejected(measured.problem or str(error))
        return Found(measured, None if measured.problem else found.files)

    def _with_digests(self, measured: Measured, digests: Mapping[str, str]) -> Measured:
        images = [c.name for c in self.extractor.columns() if c.kind == "image"]
        return replace(
            measured,
            digests=digests,
            images=tuple(digests[name] for name in images if name in digests),
            cache_key=cache_key(self.extractor, measured.case, digests),
        )

    def _extract(self, tasks: Sequence[Task]) -> dict[str, Outcome]:
        if not tasks:
            return {}
        workers, job = self.workers, self._job
        workers.cluster().require_sight(place for task in tasks for place in task.files.stamps)
        done: dict[str, Outcome] = {}
        plans: list[tuple[Task, list[Part]]] = []
        begun = workers.map("Extracting", measuring.begin, job, tasks)
        for task, found in zip(tasks, begun, strict=True):
            if isinstance(found, list):
                plans.append((task, found))
            else:
                done[task.key] = found

        items = [(task, part) for task, parts in plans for part in parts]
        measured = iter(workers.map("Extracting regions", measuring.measure_part, job, items))
        whole: list[tuple[Task, Sequence[Features]]] = []
        for task, parts in plans:
            own = list(islice(measured, len(parts)))
            if failed := [each for each in own if not isinstance(each, Features)]:
                done[task.key] = failed[0]
            else:
                whole.append((task, [each for each in own if isinstance(each, Features)]))
        combined = workers.map("Combining regions", measuring.combine, job, whole)
        return done | {task.key: each for (task, _), each in zip(whole, combined, strict=True)}


def _settled(measured: Measured, outcome: Outcome) -> Measured:
    if isinstance(outcome, Features):
        return replace(measured, features=outcome)
    if isinstance(outcome, WorkerFailure):
        return measured.rejected(f"The case {outcome.reason}, also when it was tried alone.")
    return measured.rejected(str(outcome))
