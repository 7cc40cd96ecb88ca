"""The patch networks' sections of the report and of a case's explanation."""
