"""Free the cache of what is old and that no score refers to."""

import time
from collections import defaultdict

from thyroflow.flows.context import Location, open_home
from thyroflow.flows.results import Result
from thyroflow.flows.steps.feature_cache import PREFIX, case_key_of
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
    ledger, cache = Ledger(opened), opened.cache
    # Only thyroflow's own prefixes: the cache may be a folder that holds other things too.
    entries = [e for prefix in (PREFIX, "digests/", "checkpoints/") for e in cache.keys(prefix)]
    referred: set[str] = set()
    for study in ledger.studies():
        with ledger.read(study) as tx:
            referred |= cache_keys(tx)
    by_case = defaultdict[str, list[Entry]](list)
    for entry in entries:
        by_case[case_key_of(entry.key) if entry.key.startswith(PREFIX) else entry.key].append(entry)
    old = time.time() - days * 86_400
    unused = [
        entry
        for key, group in by_case.items()
        if key not in referred and all(entry.mtime < old for entry in group)
        for entry in group
    ]
    # Indexes first, so that an interrupted run leaves none that points at missing arrays.
    unused.sort(key=lambda e: (not e.key.endswith(".whole.json"), not e.key.endswith(".json")))
    cache.delete(entry.key for entry in unused)
    return Pruned(
        files=len(unused), bytes=sum(e.size for e in unused), kept_files=len(entries) - len(unused)
    )
