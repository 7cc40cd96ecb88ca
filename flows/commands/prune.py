"""Free the home of what is old and that no score or decision refers to."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable

from thyroflow.flows.context import Location, StudyContext, open_home
from thyroflow.flows.results import Result
from thyroflow.flows.steps.feature_cache import PREFIX, case_key_of
from thyroflow.flows.steps.retention import remove_old_reports
from thyroflow.flows.steps.tables import SCRATCH
from thyroflow.infra.maintenance import logs
from thyroflow.infra.storage import Entry
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.scores import cache_keys


class Pruned(Result):
    files: int
    bytes: int
    kept_files: int


def prune(days: float = 30, *, home: Location | None = None) -> Pruned:
    """Remove from the cache what is older than `days` and that no score refers to."""
    opened = open_home(home)
    opened.use_reserve()
    logs.trim(opened)
    for context in StudyContext.all(opened):
        remove_old_reports(context)
    cache = opened.cache
    # Only thyroflow's own prefixes: the cache may be a folder that holds other things too.
    prefixes = PREFIX, "digests/", "checkpoints/", SCRATCH
    entries = [entry for prefix in prefixes for entry in cache.keys(prefix)]
    unused = unused_entries(entries, scored_keys(Ledger(opened)), time.time() - days * 86_400)
    cache.delete(entry.key for entry in unused)
    return Pruned(
        files=len(unused), bytes=sum(e.size for e in unused), kept_files=len(entries) - len(unused)
    )


def scored_keys(ledger: Ledger) -> set[str]:
    keys: set[str] = set()
    for study in ledger.studies():
        with ledger.read(study) as tx:
            keys |= cache_keys(tx)
    return keys


def unused_entries(
    entries: Iterable[Entry], kept: Collection[str], before: float = math.inf
) -> list[Entry]:
    """Whole cases, indexes first, so that an interrupted deletion leaves none without arrays."""
    by_case = defaultdict[str, list[Entry]](list)
    for entry in entries:
        by_case[case_key_of(entry.key) if entry.key.startswith(PREFIX) else entry.key].append(entry)
    unused = [
        entry
        for key, group in by_case.items()
        if key not in kept and all(entry.mtime < before for entry in group)
        for entry in group
    ]
    unused.sort(key=lambda e: (not e.key.endswith(".whole.json"), not e.key.endswith(".json")))
    return unused
