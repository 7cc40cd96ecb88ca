"""Files, on a disk or in S3: whole writes, the cache's store, and users' data by location."""

from thyroflow.infra.storage.locations import Stamp, digest, fetch, readable, stat
from thyroflow.infra.storage.mirror import default_home
from thyroflow.infra.storage.store import Entry, Store
from thyroflow.infra.storage.whole import whole_file

__all__ = [
    "Entry",
    "Stamp",
    "Store",
    "default_home",
    "digest",
    "fetch",
    "readable",
    "stat",
    "whole_file",
]
