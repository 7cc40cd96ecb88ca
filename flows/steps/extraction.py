"""From cases to their features: digest the files, look in the cache, share out the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import accumulate, islice
from multiprocessing.pool import ThreadPool

from thyroflow.flows.orchestration.stages import log, stage
from thyroflow.flows.orchestration.workers import Workers
from thyroflow.flows.steps import extraction_tasks as on_worker
from thyroflow.flows.steps.extraction_tasks import ExtractionItem, ExtractionJob, Failed, Found
from thyroflow.flows.steps.feature_cache import FeatureCache, signed_key
from thyroflow.infra.errors import ServiceError
from thyroflow.infra.execution import WorkerFailure
from thyroflow.registry.files import bytes_to_digest, locate_files
from thyroflow.registry.records import CaseRecord
from thyroflow.tasks.core.case import Case, CaseFiles
from thyroflow.tasks.core.case_errors import Fault, case_errors
from thyroflow.tasks.core.errors import CaseError, ReasonCode
from thyroflow.tasks.core.extractor import Extractor, Features, Overlay, Part
from thyroflow.tasks.tables.cases import case_from_cells
from thyroflow.tasks.tables.schema import TableSchema

_GONE = "Its files are gone, or have changed, since it was recorded."
_READERS = 4
_SHARED_OUT_BYTES = 1 << 30
"""Less than this is read for its digests in about the time that a cluster takes to start."""
_OPENING_BYTES = 1 << 18
"""What could be read in the time that it takes to open a file."""

Extracted = Features | CaseError | Fault | WorkerFailure
Digests = dict[str, str] | Failed


@dataclass(frozen=True)
class Extraction:
    extractor: Extractor
    workers: Workers
    faults_wait: bool = False
    """For the nightly run. Any other command stops, so that no cohort shrinks through our bug."""
    alone: bool = False
    """For a command that has no cluster, and digests the files itself however many they are."""
    traces: set[str] = field(default_factory=set, init=False, compare=False)

    @cached_property
    def cache(self) -> FeatureCache:
        return FeatureCache(self.workers.home.cache)

    def run(self, cases: Sequence[Case]) -> list[Case]:
        return self.extract(self.identify(cases))

    def identify(self, cases: Sequence[Case]) -> list[Case]:
        return self.digest([self.locate(case) for case in cases])

    def locate(self, case: Case) -> Case:
        """Find a case's files and stamp them, reading no more than their headers."""
        if not case.files:
            return case
        try:
            with case_errors(ServiceError):
                return replace(case, located=locate_files(self.extractor, case))
        except (CaseError, Fault) as error:
            return self._with_result(case, error)

    def digest(self, located: Sequence[Case]) -> list[Case]:
        """Rejected rows too, since their images still link patients."""
        files = [case.located for case in located if case.located]
        found = iter(self._digests(files))
        return [self._digested(case, next(found)) if case.located else case for case in located]

    def recall(self, record: CaseRecord, schema: TableSchema) -> Case:
        """A case from the ledger. Cached features stand in for files that are gone."""
        case = case_from_cells(record.cells, record.place, schema, self.extractor, record.outcome)
        if case.problem or not case.files:
            return replace(case, images=record.images)
        recorded = replace(case, digests=record.digests, images=record.images)
        if case.files.keys() <= record.digests.keys():
            recorded = self._with_digests(case, {c: record.digests[c] for c in case.files})
            if features := self.cache.get(str(recorded.cache_key)):
                return replace(recorded, features=features)
        found = self.identify([case])[0]
        if found.digests and all(record.digests.get(c, d) == d for c, d in found.digests.items()):
            return found
        return recorded.rejected(_GONE, ReasonCode.FILES_GONE)

    @stage("extract")
    def extract(self, cases: Sequence[Case]) -> list[Case]:
        """Measure the cases whose features are not in the cache."""
        items = {item.key: item for case in cases if (item := _item(case))}
        done: dict[str, Extracted] = {}
        # One case that is not cached needs the workers, who can then look up the rest too.
        for key in items:
            if not (cached := self.cache.get(key)):
                break
            done[key] = cached
        found, new = self._on_workers([item for key, item in items.items() if key not in done])
        done |= found
        cases = [self._with_result(c, done[str(c.cache_key)]) if c.located else c for c in cases]
        rejected = sum(case.problem is not None for case in cases)
        log(f"{len(cases):,} cases: {new:,} newly extracted, {rejected:,} rejected.")
        return cases

    @stage("draw")
    def draw(self, cases: Sequence[Case]) -> list[Sequence[Overlay]]:
        """Pictures of extracted cases; none of a case whose files cannot be read any more."""
        items = [item for case in cases if (item := _item(case))]
        job = ExtractionJob(self.extractor, self.cache)
        drawn = iter(self.workers.map("Drawing", on_worker.draw, job, items))
        results = [next(drawn) if case.located else () for case in cases]
        for fault in (each for each in results if isinstance(each, Fault)):
            self._report(fault)
        return [each if isinstance(each, Sequence) else () for each in results]

    def _digests(self, files: Sequence[CaseFiles]) -> Sequence[Digests | WorkerFailure]:
        store = self.cache.store
        sizes = (size + _OPENING_BYTES for each in files for size in bytes_to_digest(each, store))
        if not self.alone and any(total > _SHARED_OUT_BYTES for total in accumulate(sizes)):
            self.workers.cluster().require_sight(place for each in files for place in each.stamps)
            return self.workers.map("Reading", on_worker.digest, store, files)
        if len(files) < 2:
            return [on_worker.digest(store, each) for each in files]
        with ThreadPool(_READERS) as pool:
            return pool.map(partial(on_worker.digest, store), files)

    def _digested(self, case: Case, found: Digests | WorkerFailure) -> Case:
        if isinstance(found, dict):
            case = self._with_digests(case, found)
        else:
            case = self._with_result(case, found)
        return replace(case, located=None) if case.problem else case

    @cached_property
    def _signature(self) -> object:
        return self.extractor.signature(self.extractor.revision)

    @cached_property
    def _image_columns(self) -> list[str]:
        return [column.name for column in self.extractor.columns() if column.kind == "image"]

    def _with_digests(self, case: Case, digests: Mapping[str, str]) -> Case:
        images = tuple(digests[name] for name in self._image_columns if name in digests)
        key = signed_key(self._signature, case, digests)
        return replace(case, digests=digests, images=images, cache_key=key)

    def _with_result(self, case: Case, result: Extracted) -> Case:
        if case.problem:
            return case
        if isinstance(result, Features):
            return replace(case, features=result)
        if isinstance(result, WorkerFailure):
            problem = f"The case {result.reason}, also when it was tried alone."
            return case.rejected(problem, ReasonCode.WORKER_FAILURE)
        if isinstance(result, Fault):
            self._report(result)
            return case.rejected(str(result), ReasonCode.FAULT)
        return case.rejected(str(result), result.code)

    def _report(self, fault: Fault) -> None:
        if fault.trace not in self.traces:
            self.traces.add(fault.trace)
            log(fault.trace)
        if not self.faults_wait:
            # A worker's frames reach the home's log only as a note.
            fault.add_note(fault.trace)
            raise fault

    def _on_workers(self, items: Sequence[ExtractionItem]) -> tuple[dict[str, Extracted], int]:
        """Also returns how many were not in the cache."""
        if not items:
            return {}, 0
        workers, job = self.workers, ExtractionJob(self.extractor, self.cache)
        workers.cluster().require_sight(place for item in items for place in item.files.stamps)
        done: dict[str, Extracted] = {}
        plans: list[tuple[ExtractionItem, list[Part]]] = []
        begun = workers.map("Extracting", on_worker.extract_or_plan, job, items)
        for item, found in zip(items, begun, strict=True):
            if isinstance(found, list):
                plans.append((item, found))
            else:
                done[item.key] = found.features if isinstance(found, Found) else found

        regions = [(item, part) for item, parts in plans for part in parts]
        measured = iter(workers.map("Extracting regions", on_worker.measure_part, job, regions))
        complete: list[tuple[ExtractionItem, Sequence[Features]]] = []
        for item, parts in plans:
            own = list(islice(measured, len(parts)))
            if failed := [each for each in own if not isinstance(each, Features)]:
                done[item.key] = failed[0]
            else:
                complete.append((item, [each for each in own if isinstance(each, Features)]))
        combined = workers.map("Combining regions", on_worker.combine, job, complete)
        done |= {item.key: each for (item, _), each in zip(complete, combined, strict=True)}
        return done, sum(not isinstance(each, Found) or each.new for each in begun)


def _item(case: Case) -> ExtractionItem | None:
    return ExtractionItem(str(case.cache_key), case.located) if case.located else None
