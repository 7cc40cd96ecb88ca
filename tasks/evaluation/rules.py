"""The rules by which a threshold is chosen, as `[thresholds]` spells them."""

import math
from dataclasses import dataclass
from difflib import get_close_matches

_PLAIN = ("youden", "closest", "max-f1")
_WITH_LEVEL = {"sensitivity": 0.95, "specificity": 0.9, "fixed": 0.5}
"""Each with an example for messages."""


@dataclass(frozen=True)
class Rule:
    kind: str
    level: float = math.nan
    """The X of `sensitivity:X`, `specificity:X` and `fixed:X`."""


def parse_rule(text: str) -> Rule:
    kind, colon, rest = (part.strip() for part in text.partition(":"))
    if kind in _PLAIN:
        if colon:
            raise ValueError(f'"{text}" takes no number. Write "{kind}".')
        return Rule(kind)
    if kind not in _WITH_LEVEL:
        near = get_close_matches(kind.lower(), [*_PLAIN, *_WITH_LEVEL], n=1)
        known = ", ".join([*_PLAIN, *(f"{name}:X" for name in _WITH_LEVEL)])
        guess = f' Did you mean "{near[0]}"?' if near else ""
        raise ValueError(f'"{text}" is not a threshold rule.{guess} The rules are {known}.')
    try:
        level = float(rest)
    except ValueError:
        level = math.nan
    if not (0 < level < 1 or (level == 1 and kind != "fixed")):
        top = "under 1" if kind == "fixed" else "at most 1"
        raise ValueError(
            f'"{text}" needs a number above 0 and {top}, as in "{kind}:{_WITH_LEVEL[kind]}".'
        )
    return Rule(kind, level)
