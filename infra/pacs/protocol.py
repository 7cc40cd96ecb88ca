"""What both of DICOM's network protocols offer. No error names a patient or a UID."""

import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Protocol

from thyroflow.infra.errors import ServiceError, SettingsError
from thyroflow.infra.home import Home

if TYPE_CHECKING:
    from pydicom.dataset import Dataset

Level = Literal["STUDY", "SERIES", "IMAGE"]
Answer = Mapping[str, str]
"""Attributes by their DICOM keywords; empty where the PACS has none."""
KEYS: dict[Level, str] = {
    "STUDY": "StudyInstanceUID",
    "SERIES": "SeriesInstanceUID",
    "IMAGE": "SOPInstanceUID",
}


class PacsError(ServiceError):
    """The PACS cannot be used just now, for anything."""


class RefusedError(PacsError):
    """It would not do this one thing, and may do the next."""


@dataclass(frozen=True)
class Found:
    answers: Sequence[Answer]
    complete: bool = True
    """False if the PACS said that it had more."""


class Pacs(Protocol):
    def find(self, level: Level, match: Answer, fields: Sequence[str]) -> Found:
        """Each answer has `fields` and the keys of `match`."""

    def retrieve(self, study: str, series: str, instance: str | None, folder: Path) -> list[Path]:
        """An instance or a whole series, in whichever transfer syntax the PACS keeps it."""

    def store(self, dataset: "Dataset") -> None: ...

    def check_retrieval(self) -> None:
        """Raise what would keep any retrieval from starting."""

    def check_storage(self) -> str:
        """What can be told about storing reports without storing one, as a sentence."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class TlsFiles:
    ca: str | None
    certificate: str | None
    key: str | None

    @classmethod
    def of(cls, home: Home) -> "TlsFiles":
        files = {}
        for name in ("ca", "certificate", "key"):
            given = getattr(home.settings, f"pacs_{name}")
            files[name] = given and str(home.path / given.expanduser())
            if given and not Path(files[name]).is_file():
                raise SettingsError(f"pacs_{name} in the settings names no file. Correct it.")
        return cls(**files)

    def context(self, purpose: ssl.Purpose) -> ssl.SSLContext:
        """Either end verifies the other."""
        try:
            context = ssl.create_default_context(purpose, cafile=self.ca)
            if self.certificate:
                # With no password given, OpenSSL would ask for one on the terminal.
                context.load_cert_chain(self.certificate, self.key, password=b"")
        except OSError:
            raise SettingsError(
                "pacs_ca, pacs_certificate and pacs_key must be readable PEM files, and the key "
                "must be the certificate's, without a password."
            ) from None
        context.verify_mode = ssl.CERT_REQUIRED
        return context
