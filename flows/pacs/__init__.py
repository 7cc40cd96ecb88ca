"""Examinations in a PACS, for the nightly run and for tables that name them."""
