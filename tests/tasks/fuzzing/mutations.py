"""Ways to spoil a file, most of which keep enough of its structure to reach our parsers."""

import io
import re
import struct

import pydicom
from pydicom.dataelem import RawDataElement

NUMBERS = [0, 1, 2, 3, 4, 7, 8, 16, 127, 255, 256, 4096, 32767, 65535, 2**31 - 1, 2**32 - 1]
WORDS = [
    *(str(number).encode() for number in NUMBERS),
    *(b"", b"-1", b"0.5", b"1e-30", b"1e30", b"1e999", b"nan", b"x", b"1\\2", b"null", b"[]"),
    *(b"\0", b"\xff", b"..", b"9" * 400),
]
_TOKEN = re.compile(rb"-?\d+\.?\d*|[A-Za-z_]{2,}")


def mutated(content, random):
    ways = [_overwritten, _number, _word, _word, _cut]
    if content[128:132] == b"DICM":
        ways += [_element] * 8
    elif content.startswith(b"II*\0"):
        ways += [_tag] * 6
    for _ in range(random.choice((1, 1, 1, 2, 3))):
        if len(content) > 8:
            content = random.choice(ways)(content, random)
    return content


def _place(content, random):
    """Mostly in a header, which lies at one end."""
    near = min(len(content) - 1, int(random.expovariate(1 / 400)))
    return random.choice((near, near, len(content) - 1 - near, random.randrange(len(content))))


def _overwritten(content, random):
    at, size = _place(content, random), random.choice((1, 1, 2, 4, 16))
    return content[:at] + random.randbytes(size) + content[at + size :]


def _number(content, random):
    at, number = _place(content, random) // 2 * 2, random.choice(NUMBERS)
    real = struct.pack("<f", random.choice((0, -1, 1e-30, 1e30, float("nan"), float("inf"))))
    packed = random.choice((struct.pack("<H", number & 0xFFFF), struct.pack("<I", number), real))
    return content[:at] + packed + content[at + len(packed) :]


def _word(content, random):
    token = _TOKEN.search(content, _place(content, random))
    if token is None:
        return content
    word = random.choice(WORDS)
    if b"\0" in content[:200] and not content.startswith((b"NRRD", b"Object")):
        word = word[: len(token[0])].ljust(len(token[0]))  # Binary formats count their bytes.
    return content[: token.start()] + word + content[token.end() :]


def _cut(content, random):
    at = _place(content, random)
    return content[:at] + random.choice((b"", content[at + random.randrange(1, 64) :]))


def _tag(content, random):
    """The code, type, count or value of an entry in one of a TIFF's directories."""
    entries, start = [], int.from_bytes(content[4:8], "little")
    while 0 < start < len(content) and len(entries) < 200:
        count = int.from_bytes(content[start : start + 2], "little")
        entries += range(start + 2, start + 2 + 12 * count, 12)
        start = int.from_bytes(content[start + 2 + 12 * count :][:4], "little") if count else 0
    offset, size = random.choice(((0, 2), (2, 2), (4, 4), (8, 4), (8, 4), (8, 4)))
    at = random.choice(entries or [0]) + offset
    value = random.choice(
        (random.choice(NUMBERS), random.randrange(20), random.randrange(254, 340))
    )
    return content[:at] + value.to_bytes(4, "little")[:size] + content[at + size :]


def _element(content, random):
    """One DICOM element at any depth is dropped, or gets another value or type."""
    try:
        top = dataset = pydicom.dcmread(io.BytesIO(content))
        while True:
            sequences = [element for element in dataset if element.VR == "SQ"]
            element = random.choice(
                sequences if sequences and random.random() < 0.3 else [*dataset]
            )
            if element.VR != "SQ" or not element.value or random.random() < 0.2:
                break
            dataset = random.choice(element.value)
        del dataset[element.tag]
        if random.random() < 0.8:
            kind = random.choice((element.VR,) * 4 + ("US", "DS", "LO", "OB", "FD", "SQ"))
            if kind in ("US", "SS", "UL", "SL", "FD"):
                size = {"S": 2, "L": 4, "D": 8}[kind[1]]
                one = random.choice(NUMBERS).to_bytes(8, "little")[:size]
                value = one * random.choice((0, 1, 1, 1, 2))
            else:
                words = str(element.value).strip("[]").encode()[:200].split(b", ")
                words[random.randrange(len(words))] = random.choice(WORDS)
                value = b"" if kind == "SQ" else b"\\".join(words)
            value += b" " * (len(value) % 2)
            raw = RawDataElement(element.tag, kind, len(value), value, 0, False, True)
            dataset[element.tag] = raw
        buffer = io.BytesIO()
        top.save_as(buffer)
        return buffer.getvalue()
    except Exception:  # An earlier mutation, or this one, is more than pydicom can write.
        return _overwritten(content, random)
