"""The extractors' features in words, for a reader who does not know their names."""

import re
from collections.abc import Collection

_TEXTURES = {
    "shape": "shape",
    "firstorder": "intensity",
    "glcm": "texture of neighbouring pixels",
    "gldm": "texture of similar neighbours",
    "glrlm": "texture of runs",
    "glszm": "texture of zones",
    "ngtdm": "texture of local differences",
}
_RADIOMICS = re.compile(
    r"(?:(?P<place>.+)_)?(?P<image>original|wavelet-[LH]+|square|squareroot|logarithm|exponential"
    rf"|gradient|lbp-2D)_(?P<family>{'|'.join(_TEXTURES)})_(?P<name>\w+)"
)
_IMAGES = {"lbp-2D": "local patterns", "squareroot": "square root", "gradient": "edges"}
_ABBREVIATIONS = {
    "Id": "homogeneity",
    "Idm": "homogeneity, squared",
    "Idn": "normalised homogeneity",
    "Idmn": "normalised homogeneity, squared",
    "Imc1": "shared information 1",
    "Imc2": "shared information 2",
    "MCC": "maximal correlation",
    "10Percentile": "10th percentile",
    "90Percentile": "90th percentile",
}
_PLACES = {"echo": "interior", "posterior": "behind the nodule", "boundary": "boundary"}
_FAMILIES = {
    **_PLACES,
    **{word: word for word in ("size", "shape", "orientation", "position", "margin")},
    "calcification": "bright foci",
    "nc": "nucleus over cytoplasm",
}
_PHRASES = {
    r"^n nuclei$": "number of nuclei",
    r"^n patches$": "number of patches",
    r"^(circularity|elongation|ellipticity|polarity)": r"nuclear \1",
    r"^value": "brightness",
    r"(core|middle|inner|rim|outer|far) (all|top|bottom|sides) (\w+)": r"\3 of the \1 ring, \2",
    r"\ball$": "all round",
    r"\brise of": "outward brightening of",
    r"\boffset\b": "relative brightness",
    r"grain(\d) (.+?)( less surround)?$": r"speckle \2 at scale \1\3",
    r"^edge (.+)": r"\1, on the outline",
    r"^surround (.+)": r"\1, outside",
    r" less surround": ", against outside",
    r"pattern(\d) (\d) brighter": r"spots with \2 of 8 neighbours brighter at \1 px",
    r"pattern(\d) mixed": r"spots with mixed neighbours at \1 px",
    r"traced (rise|fall) (.+)": r"\2 of the line of steepest \1",
    r"traced halo (.+)": r"\1 of the halo",
    r"\bp(\d+)\b": r"percentile \1",
    r"\bacutance\b": "sharpness",
    r"\bsd\b": "spread",
    r"\bcv\b": "relative spread",
    r"\bsnr\b": "mean over spread",
    r" (per )?(mm|px|um)2\b": r" (\1\2²)",
    r" (per )?(mm|px|deg)$": r" (\1\2)",
    r"\(um": "(µm",
}


def in_words(name: str, features: Collection[str]) -> str:
    """A name that is not among `features` is the user's own, and stays as it is."""
    if name not in features:
        return name
    if found := _RADIOMICS.fullmatch(name):
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])|(?<=D)(?=[A-Z])", " ", found["name"])
        measure = _ABBREVIATIONS.get(found["name"], spaced.lower().replace("gray", "grey"))
        words = f"{_TEXTURES[found['family']]}: {measure}"
        if found["image"] != "original":
            words += f" ({_IMAGES.get(found['image'], found['image'].replace('-', ' '))})"
        place = found["place"]
        return f"{_PLACES.get(place, place)}, {words}" if place else words
    family, _, rest = name.partition("_")
    words = (rest if family in _FAMILIES else name).replace("_", " ")
    for pattern, phrase in _PHRASES.items():
        words = re.sub(pattern, phrase, words)
    return f"{_FAMILIES[family]}: {words}" if family in _FAMILIES else words
