"""Reaching the home's PACS, by DICOMweb or by C-FIND, C-MOVE and C-STORE."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager

from thyroflow.infra.errors import SettingsError
from thyroflow.infra.home import Home
from thyroflow.infra.pacs.protocol import Pacs


@contextmanager
def connect(home: Home) -> Iterator[Pacs]:
    """Nothing is sent before the first request."""
    url = home.settings.pacs_url
    if url is None:
        raise SettingsError(
            f"There is no pacs_url in {home.path / 'settings.toml'}. Give the PACS's address there."
        )
    # These libraries log and warn with whole identifiers and addresses, which name patients.
    for name in ("pynetdicom", "dicomweb_client", "pydicom", "highdicom"):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    pacs: Pacs
    if url.startswith("http"):
        from thyroflow.infra.pacs.dicomweb import DicomWeb

        pacs = DicomWeb(url, home)
    else:
        from thyroflow.infra.pacs.dimse import Dimse

        pacs = Dimse(url, home)
    with closing(pacs), warnings.catch_warnings(action="ignore"):
        yield pacs
