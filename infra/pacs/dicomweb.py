"""A PACS by QIDO-RS, WADO-RS and STOW-RS."""

import ssl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import requests
from dicomweb_client import DICOMwebClient
from pydicom.datadict import tag_for_keyword
from pydicom.dataset import Dataset
from requests.auth import HTTPBasicAuth

from thyroflow.infra.home import Home
from thyroflow.infra.pacs.protocol import (
    KEYS,
    Answer,
    Found,
    Level,
    PacsError,
    RefusedError,
    TlsFiles,
)

PAGE = 200
_ANY_SYNTAX = (("application/dicom", "*"),)


class DicomWeb:
    def __init__(self, url: str, home: Home) -> None:
        settings, tls = home.settings, TlsFiles.of(home)
        tls.context(ssl.Purpose.SERVER_AUTH)
        session = self._session = requests.Session()
        # A proxy that is meant for the internet must not get patients' data.
        session.trust_env = False
        session.max_redirects = 0
        session.verify = tls.ca or True
        session.cert = (
            (tls.certificate, tls.key) if tls.certificate and tls.key else tls.certificate
        )
        if settings.pacs_token:
            session.headers["Authorization"] = f"Bearer {settings.pacs_token.get_secret_value()}"
        elif settings.pacs_username:
            password = settings.pacs_password.get_secret_value() if settings.pacs_password else ""
            session.auth = HTTPBasicAuth(settings.pacs_username.encode(), password.encode())
        self._client = DICOMwebClient(
            url, session, permissive_uid=True, timeout=settings.pacs_seconds
        )
        self._client.set_http_retry_params(max_attempts=3)

    def find(self, level: Level, match: Answer, fields: Sequence[str]) -> Found:
        """A server may give fewer than a page and have more, so only an empty page ends it."""
        keywords = list(dict.fromkeys([KEYS[level], *match, *fields]))
        answers: dict[tuple[str, ...], Answer] = {}
        offset = 0
        while page := self._page(level, match, keywords, offset):
            known, offset = len(answers), offset + len(page)
            answers |= {tuple(answer.values()): answer for answer in page}
            if len(answers) == known:  # It takes no notice of the offset.
                return Found(list(answers.values()), complete=len(page) < PAGE)
        return Found(list(answers.values()))

    def _page(self, level: Level, match: Answer, keywords: list[str], offset: int) -> list[Answer]:
        filters, client = dict(match), self._client
        study = filters.pop(KEYS["STUDY"], None) if level != "STUDY" else None
        series = filters.pop(KEYS["SERIES"], None) if level == "IMAGE" and study else None
        options: dict[str, Any] = {
            "search_filters": filters,
            "fields": keywords,
            "limit": PAGE,
            "offset": offset,
        }
        with _reporting("a search", refusal=PacsError):
            try:
                if level == "STUDY":
                    page = client.search_for_studies(**options)
                elif level == "SERIES":
                    page = client.search_for_series(study, **options)
                else:
                    page = client.search_for_instances(study, series, **options)
            except requests.HTTPError as error:
                if study and _status(error) == HTTPStatus.NOT_FOUND:
                    return []
                raise
            return [{keyword: _value(each, keyword) for keyword in keywords} for each in page]

    def retrieve(self, study: str, series: str, instance: str | None, folder: Path) -> list[Path]:
        files = []
        with _reporting("a retrieval"):
            datasets = (
                iter([self._client.retrieve_instance(study, series, instance, _ANY_SYNTAX)])
                if instance
                else self._client.iter_series(study, series, _ANY_SYNTAX)
            )
            for number, dataset in enumerate(datasets):
                files.append(folder / f"{number}.dcm")
                dataset.save_as(files[-1])
        return files

    def store(self, dataset: Dataset) -> None:
        with _reporting("a report"):
            answer = self._client.store_instances([dataset], dataset.StudyInstanceUID)
        if answer.get("FailedSOPSequence"):
            raise RefusedError("The PACS refused a report. Let it store Comprehensive SR.")

    def check_retrieval(self) -> None:
        """It takes nothing that a search does not."""

    def check_storage(self) -> str:
        return "DICOMweb shows only with the first report whether this account may store."

    def close(self) -> None:
        self._session.close()


def _value(answer: dict[str, Any], keyword: str) -> str:
    values = answer.get(f"{tag_for_keyword(keyword):08X}", {}).get("Value") or ()
    return "\\".join(str(value) for value in values if value is not None).strip()


def _status(error: requests.HTTPError) -> int | None:
    return None if error.response is None else error.response.status_code


@contextmanager
def _reporting(what: str, refusal: type[PacsError] = RefusedError) -> Iterator[None]:
    """The library's own messages quote the address, which holds UIDs and accession numbers."""
    try:
        yield
    except requests.exceptions.SSLError:
        raise PacsError(
            "TLS with the PACS failed. Check pacs_ca, that its certificate names the host in "
            "pacs_url, and whether it asks for pacs_certificate."
        ) from None
    except requests.HTTPError as error:
        status = _status(error)
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise PacsError(
                f"The PACS refused {what} with HTTP {status}. Check pacs_username and "
                "pacs_password, or pacs_token, and that account's rights."
            ) from None
        raise refusal(
            f"The PACS answered {what} with HTTP {status}. Check pacs_url, and the PACS's log."
        ) from None
    except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError):
        raise PacsError(
            "The PACS does not answer. Check that it is running, and pacs_url in the settings."
        ) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno and not isinstance(error, ValueError):
            raise  # Our own disk.
        raise refusal(
            f"The PACS's answer to {what} is not DICOMweb ({type(error).__name__}). Check that "
            "pacs_url is the service itself, which often ends in /dicom-web or /rs."
        ) from None
