"""OME-TIFF in several files: which of them a named file's picture lies in."""

from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from tifffile import TiffFile

from thyroflow.tasks.core.errors import CaseError
from thyroflow.tasks.images.decoding import blames_file
from thyroflow.tasks.images.tiff_metadata import opened


def open_tiff(path: Path) -> TiffFile:
    """Of an OME set, its series are those that have a plane in this very file."""
    root, others = _own_images(path)
    if root is None:
        return opened(path)
    if absent := [other.name for other in others if not other.is_file()]:
        raise CaseError(f"{path.name} needs {absent[0]} beside it. Copy all files of the set.")
    return opened(path, omexml=ElementTree.tostring(root, "unicode"))


def other_files(path: Path) -> list[Path]:
    """Those that `open_tiff` reads too, whether they are there or not."""
    try:
        return _own_images(path)[1]
    except Exception as error:
        # What is wrong with the file is said when it is opened.
        if isinstance(error, CaseError | FileNotFoundError) or blames_file(error):
            return []
        raise


def _own_images(path: Path) -> tuple[ElementTree.Element | None, list[Path]]:
    """The OME-XML without the images of other files, or None if it names no other file."""
    with opened(path) as tiff:
        if not tiff.is_ome:
            return None, []
        root = ElementTree.fromstring(tiff.ome_metadata or "")
    own, others = root.get("UUID"), []
    if (pointer := root.find("{*}BinaryOnly")) is not None:
        others.append(master := _beside(path, pointer.get("MetadataFile", "")))
        if not master.is_file():
            return root, others
        root = _description_in(master)
    named = [(each.text, each.get("FileName", "")) for each in root.iterfind(".//{*}UUID")]
    # A file keeps its UUID when it is renamed, and its name when it is saved again.
    if own not in [uuid for uuid, _ in named]:
        own = next((uuid for uuid, name in named if name.lower() == path.name.lower()), None)
    if not others and len({uuid for uuid, _ in named}) < 2 and own is None:
        # One file whose name and UUID have both changed can only mean itself.
        own = named[0][0] if named else None
    if own is None:
        if named or others:
            raise CaseError(f"{path.name} is not among the files that its OME-XML lists.")
        return None, []
    root.set("UUID", own)
    for image in root.findall("{*}Image"):
        files = {each.text: each.get("FileName", "") for each in image.iterfind(".//{*}UUID")}
        if files and own not in files:
            root.remove(image)
        else:
            others += [_beside(path, name) for uuid, name in files.items() if uuid != own]
    return root, sorted(set(others) - {path})


def _description_in(master: Path) -> ElementTree.Element:
    if master.suffix.lower() in (".ome", ".xml"):
        return ElementTree.fromstring(master.read_text("utf-8-sig", "replace"))
    with opened(master) as tiff:
        return ElementTree.fromstring(tiff.ome_metadata or "")


def _beside(path: Path, name: str) -> Path:
    """A name with a folder could lead out of the inbox."""
    if name in ("", "..") or PureWindowsPath(name).name != name or len(name.encode()) > 255:
        raise CaseError(
            f"{path.name} refers to a file in another folder, which is not supported. "
            "Export it as one file."
        )
    return path.with_name(name)
