"""Examinations as a PACS holds them: their headers, their pictures, and reports on them."""
