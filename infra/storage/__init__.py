"""Files, on a disk or in S3: atomic writes, the cache's store, and users' data by location."""

from thyroflow.infra.storage.atomic import atomic_write
from thyroflow.infra.storage.locations import Stamp, digest, fetch, readable, stat
from thyroflow.infra.storage.mirror import default_home
from thyroflow.infra.storage.store import Entry, Store

__all__ = [
    "Entry",
    "Stamp",
    "Store",
    "atomic_write",
    "default_home",
    "digest",
    "fetch",
    "readable",
    "stat",
]
