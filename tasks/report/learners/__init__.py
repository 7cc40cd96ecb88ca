"""The table learners' sections of the report and of a case's explanation."""
