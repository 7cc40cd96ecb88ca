"""The nightly run's own stages: reading the inbox, planning, committing and delivering."""
