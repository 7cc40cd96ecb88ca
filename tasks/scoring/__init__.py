"""From extracted cases to output rows."""
