"""Free the cache of what is old and that no score refers to."""

import time
from collections import defaultdict

from thyroflow.flows.desk import Location, open_home
from thyroflow.flows.results import Pruned
from thyroflow.flows.steps.feature_cache import PREFIX, case_key_of
from thyroflow.infra.storage import Entry
from thyroflow.registry.ledger import Ledger
from thyroflow.registry.scores import cache_keys


def prune(days: float = 30, *, home: Location | None = None) -> Pruned:
    opened = open_home(home)
    ledger, cache = Ledger(opened), opened.cache
    # Only thyroflow's own prefixes: the cache may be a folder that holds other things too.
    entries = [e for prefix in (PREFIX, "digests/", "checkpoints/") for e in cache.keys(prefix)]
    referred: set[str] = set()
    for study in ledger.studies():
        with ledger.read(study) as book:
            referred |= cache_keys(book)
    together = defaultdict[str, list[Entry]](list)
    for entry in entries:
        together[case_key_of(entry.key) if entry.key.startswith(PREFIX) else entry.key].append(
            entry
        )
    old = time.time() - days * 86_400
    doomed = [
        entry
        for key, group in together.items()
        if key not in referred and all(entry.mtime < old for entry in group)
        for entry in group
    ]
    # Indexes first, so that an interrupted run leaves none that points at missing arrays.
    doomed.sort(key=lambda e: (not e.key.endswith(".whole.json"), not e.key.endswith(".json")))
    cache.delete(entry.key for entry in doomed)
    return Pruned(
        files=len(doomed), bytes=sum(e.size for e in doomed), kept_files=len(entries) - len(doomed)
    )
