"""A short name for any JSON value, equal exactly when the values are."""

import hashlib
import json


def fingerprint(*values: object) -> str:
    """Ledgers keep these, so the recipe cannot change without a migration."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]
