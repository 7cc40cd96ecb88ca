"""A PACS by C-FIND, C-MOVE and C-STORE."""

import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from filelock import FileLock, Timeout
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue
from pydicom.uid import ComprehensiveSRStorage
from pynetdicom import AE, _config, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import UserIdentityNegotiation

from thyroflow.infra.errors import SettingsError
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

_FIND, _MOVE = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.2"
_ECHO = "1.2.840.10008.1.1"
_SUCCESS, _PENDING, _UNKNOWN_DESTINATION, _NOT_AUTHORISED = 0, (0xFF00, 0xFF01), 0xA801, 0x0124
_CUT_SHORT = 0xFE00, 0xA700
"""How archives end a list at their limit: as cancelled, or as out of resources."""
_STORED = _SUCCESS, 0xB000, 0xB006, 0xB007, 0x0111
"""With the warnings, and "duplicate instance"."""
_RECEIVER_WAIT_SECONDS = 3600


@dataclass
class _Expected:
    """What a C-MOVE has asked for."""

    study: str
    series: str
    instance: str | None
    folder: Path
    files: list[Path] = field(default_factory=list)
    failure: OSError | None = None


class Dimse:
    def __init__(self, url: str, home: Home) -> None:
        parts = urlsplit(url)
        self._host, self._port = str(parts.hostname), parts.port or 0
        self._title, self._home = unquote(parts.username or ""), home
        self._tls = TlsFiles.of(home) if parts.scheme == "dicoms" else None
        if self._tls and not self._tls.certificate:
            raise SettingsError(
                "dicoms:// needs pacs_certificate and pacs_key in the settings, since the PACS "
                "connects back to send images."
            )
        self._ae = ae = AE(home.settings.pacs_own_title)
        seconds = home.settings.pacs_seconds
        ae.connection_timeout = ae.acse_timeout = ae.dimse_timeout = ae.network_timeout = seconds
        ae.require_called_aet, ae.maximum_pdu_size = True, 2**17
        for service in (_FIND, _MOVE, ComprehensiveSRStorage):
            ae.add_requested_context(service)
        self._association: Association | None = None
        self._expected: _Expected | None = None
        self._receiving = False
        self._stack = ExitStack()

    def find(self, level: Level, match: Answer, fields: Sequence[str]) -> Found:
        keywords = list(dict.fromkeys([KEYS[level], *match, *fields]))
        query = _query(level, dict.fromkeys(keywords, "") | dict(match))
        answers = []
        for status, found in self._responses(_FIND, "send_c_find", query, _FIND):
            if status in _PENDING and found is not None:
                answers.append({keyword: _value(found, keyword) for keyword in keywords})
            elif status != _SUCCESS and not (status in _CUT_SHORT and answers):
                raise PacsError(f"The PACS failed a search, with status {status:04X}. See its log.")
        return Found(answers, complete=status == _SUCCESS)

    def retrieve(self, study: str, series: str, instance: str | None, folder: Path) -> list[Path]:
        self.check_retrieval()
        keys = {KEYS["STUDY"]: study, KEYS["SERIES"]: series}
        query = _query("IMAGE", keys | {KEYS["IMAGE"]: instance}) if instance else None
        expected = self._expected = _Expected(study, series, instance, folder)
        try:
            *_, (status, _) = self._responses(
                _MOVE, "send_c_move", query or _query("SERIES", keys), self._ae.ae_title, _MOVE
            )
        finally:
            self._expected = None
        if expected.failure:
            raise expected.failure
        if status == _SUCCESS and expected.files:
            return expected.files
        raise (PacsError if status == _UNKNOWN_DESTINATION else RefusedError)(
            f"The PACS did not send what C-MOVE asked for (status {status:04X}). Check that it "
            f"knows {self._ae.ae_title} as this machine, port {self._home.settings.pacs_own_port}, "
            "and that no firewall is between."
        )

    def store(self, dataset: Dataset) -> None:
        try:
            answer = self._associated(ComprehensiveSRStorage).send_c_store(dataset)
        except RuntimeError:
            raise self._broke_off() from None
        if "Status" not in answer:
            raise self._broke_off()
        if answer.Status not in _STORED:
            raise RefusedError(
                f"The PACS refused a report, with status {answer.Status:04X}. See its log."
            )

    def check_retrieval(self) -> None:
        """Listen from now on, on the address from which the PACS is reached."""
        if self._receiving:
            return
        port = self._home.settings.pacs_own_port
        address = self._associated(_MOVE).requestor.address
        # Any class, as the PACS keeps it: not every archive can transcode. `_receive` chooses.
        _config.UNRESTRICTED_STORAGE_SERVICE = True
        self._ae.add_supported_context(_ECHO)
        try:
            lock = FileLock(self._home.folder("locks") / "pacs-receiver", _RECEIVER_WAIT_SECONDS)
            self._stack.enter_context(lock)
            self._ae.start_server(
                (address, port),
                block=False,
                ssl_context=self._tls.context(ssl.Purpose.CLIENT_AUTH) if self._tls else None,
                evt_handlers=[(evt.EVT_C_STORE, self._receive), (evt.EVT_CONN_OPEN, _no_delay)],
            )
        except Timeout:
            raise PacsError("Another run has been fetching for an hour. Let it end.") from None
        except OSError as error:
            raise PacsError(
                f"Port {port} cannot be opened for the PACS's images: {error.strerror}. Free it, "
                "or set pacs_own_port and tell the PACS."
            ) from None
        self._receiving = True

    def check_storage(self) -> str:
        self._associated(ComprehensiveSRStorage)
        return "The PACS accepts Comprehensive SR."

    def close(self) -> None:
        if self._association and self._association.is_established:
            self._association.release()
        self._ae.shutdown()
        self._stack.close()

    def _receive(self, event: evt.Event) -> int:
        """Whoever can reach the port may store nothing but what is being waited for."""
        wanted = self._expected
        if (
            wanted is None
            or wanted.instance not in (None, event.dataset.get(KEYS["IMAGE"]))
            or event.dataset.get(KEYS["STUDY"]) != wanted.study
            or event.dataset.get(KEYS["SERIES"]) != wanted.series
        ):
            return _NOT_AUTHORISED
        wanted.files.append(file := wanted.folder / f"{id(event)}-{len(wanted.files)}.dcm")
        try:
            file.write_bytes(event.encoded_dataset())
        except OSError as error:
            wanted.failure = error
            raise
        return _SUCCESS

    def _responses(self, service: str, request: str, *arguments: Any) -> Iterator[tuple[int, Any]]:
        try:
            responses = getattr(self._associated(service), request)(*arguments)
        except RuntimeError:
            raise self._broke_off() from None
        for status, dataset in responses:
            # An association that is aborted ends with no status, which is not "no results".
            if "Status" not in status:
                raise self._broke_off()
            yield status.Status, dataset

    def _broke_off(self) -> PacsError:
        return PacsError(
            "The PACS broke off without an answer. Check that it is running, and that it lets "
            f"the AE title {self._ae.ae_title} search, retrieve and store."
        )

    def _associated(self, service: str) -> Association:
        if not (self._association and self._association.is_established):
            self._association = self._associate()
        if service not in [each.abstract_syntax for each in self._association.accepted_contexts]:
            name = {_FIND: "C-FIND", _MOVE: "C-MOVE"}.get(service, "storing Comprehensive SR")
            raise PacsError(f"The PACS does not offer {name} to {self._ae.ae_title}. Allow it.")
        return self._association

    def _associate(self) -> Association:
        tls = (self._tls.context(ssl.Purpose.SERVER_AUTH), self._host) if self._tls else None
        association = None
        with suppress(OSError):  # The host's name is unknown.
            association = self._ae.associate(
                self._host,
                self._port,
                ae_title=self._title,
                max_pdu=self._ae.maximum_pdu_size,
                ext_neg=self._identity(),
                tls_args=tls,
                evt_handlers=[(evt.EVT_CONN_OPEN, _no_delay)],
            )
        if association and association.is_established:
            _keep_answers_from_reactor(association)
            return association
        if association and (association.is_rejected or association.rejected_contexts):
            raise PacsError(
                "The PACS rejected the association. Check its AE title in pacs_url, and that it "
                f"knows {self._ae.ae_title}."
            )
        certificates = ", pacs_ca and pacs_certificate" if tls else ""
        raise PacsError(
            f"The PACS does not answer. Check that it is running, and pacs_url{certificates} in "
            "the settings."
        )

    def _identity(self) -> list[Any]:
        settings = self._home.settings
        if not settings.pacs_username:
            return []
        identity = UserIdentityNegotiation()
        identity.user_identity_type = 2 if settings.pacs_password else 1
        identity.primary_field = settings.pacs_username.encode()
        if settings.pacs_password:
            identity.secondary_field = settings.pacs_password.get_secret_value().encode()
        return [identity]


def _keep_answers_from_reactor(association: Association) -> None:
    """pynetdicom's thread may wake late between two requests, and drop an answer to the second.

    That thread alone reads without blocking, and has nothing to serve on this association.
    """
    dimse: Any = association.dimse
    read = dimse.get_msg
    dimse.get_msg = lambda block=False: read(block) if block else (None, None)


def _no_delay(event: evt.Event) -> None:
    """A message goes out in two writes, and the second would wait 40 ms for an acknowledgement."""
    channel: Any = event.assoc.dul.socket
    channel.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _query(level: Level, keys: Answer) -> Dataset:
    query = Dataset()
    query.SpecificCharacterSet = "" if "".join(keys.values()).isascii() else "ISO_IR 192"
    query.QueryRetrieveLevel = level
    for keyword, value in keys.items():
        setattr(query, keyword, value)
    return query


def _value(found: Dataset, keyword: str) -> str:
    value = found.get(keyword)
    values = value if isinstance(value, MultiValue) else [value]
    return "\\".join(str(each) for each in values if each is not None).strip()
