"""A workbook cut down to its cells, so that nothing else in it can stop them from being read."""

import re
import zipfile
import zlib
from io import BytesIO
from xml.etree import ElementTree

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.tables.limits import check_bytes

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_STRICT = {
    b"http://purl.oclc.org/ooxml/spreadsheetml/main": _MAIN.encode(),
    b"http://purl.oclc.org/ooxml/officeDocument/relationships": (
        b"http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    ),
}
_COMPOUND_FILE = b"\xd0\xcf\x11\xe0"
_BROKEN_ARCHIVE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, OverflowError)
_SHEET = re.compile(rb"<((?:\w{1,20}:)?)worksheet\b[^<>]*>")
_RESAVE = "Open it in Excel and save it as .xlsx"


def damaged(name: str) -> InputError:
    return InputError(f"{name} is damaged or was not copied to its end. Copy or export it again.")


def unsupported(name: str, what: str) -> InputError:
    return InputError(f"{name} cannot be read as a workbook: it {what}. {_RESAVE}.")


def unpack(content: bytes, name: str) -> dict[str, bytes]:
    """Its XML parts by name, in the usual dialect even if it is Strict Open XML."""
    if content.startswith(_COMPOUND_FILE):
        raise unsupported(name, "has a password, which must be removed, or is an old .xls file")
    if content and not content.startswith(b"PK"):
        raise unsupported(name, "is in another format, whatever its name says")
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive:
            check_bytes(f"{name}, unpacked,", sum(each.file_size for each in archive.infolist()))
            if not {"xl/workbook.bin", "content.xml"}.isdisjoint(archive.namelist()):
                raise unsupported(name, "is an .xlsb or OpenDocument file")
            parts = {
                each.filename: archive.read(each)
                for each in archive.infolist()
                if each.filename.endswith((".xml", ".rels"))
                and not each.filename.startswith("docProps/")
            }
    except RuntimeError as error:
        raise unsupported(name, "is packed with a password or by an unusual method") from error
    except _BROKEN_ARCHIVE as error:
        raise damaged(name) from error
    for strict, usual in _STRICT.items():
        parts = {part: xml.replace(strict, usual) for part, xml in parts.items()}
    return parts


def cells_only(parts: dict[str, bytes]) -> BytesIO:
    """A workbook again, without fonts, fills, views and the like, which openpyxl is strict on."""
    packed = BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for part, xml in parts.items():
            archive.writestr(part, _formats(xml) if part == "xl/styles.xml" else _sheet_data(xml))
    return packed


def _formats(xml: bytes) -> bytes:
    """Number formats tell dates from numbers, and 007 from 7."""
    styles, kept = ElementTree.fromstring(xml), ElementTree.Element("styleSheet", xmlns=_MAIN)
    for group, keys in (("numFmts", ("numFmtId", "formatCode")), ("cellXfs", ("numFmtId",))):
        into = ElementTree.SubElement(kept, group)
        for each in styles.iterfind(f"{{*}}{group}/*"):
            values = {key: each.attrib[key] for key in keys if key in each.attrib}
            ElementTree.SubElement(into, each.tag.rpartition("}")[2], values)
    packed: bytes = ElementTree.tostring(kept)
    return packed


def _sheet_data(xml: bytes) -> bytes:
    if not (root := _SHEET.search(xml[:10_000])):
        return xml
    start, end = xml.find(b"<%bsheetData" % root[1]), xml.rfind(b"</%bsheetData>" % root[1])
    if not 0 < start < end:
        return xml
    return b"%b%b</%bsheetData></%bworksheet>" % (xml[: root.end()], xml[start:end], *[root[1]] * 2)
