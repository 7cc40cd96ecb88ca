"""Pydantic's errors in the words of the study file."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from thyroflow.tasks.core.text import listed, suggestion
from thyroflow.tasks.evaluation.options import Limits, ThresholdSpec
from thyroflow.tasks.study.cohort_spec import CohortSpec
from thyroflow.tasks.study.holdout_spec import HoldoutSpec
from thyroflow.tasks.study.pacs_spec import PacsSpec
from thyroflow.tasks.study.report_spec import ReportSpec
from thyroflow.tasks.study.schedule_spec import Schedule
from thyroflow.tasks.study.scored_spec import ScoredSpec

SECTIONS: dict[str, type[BaseModel]] = {
    "cohort": CohortSpec,
    "holdout": HoldoutSpec,
    "thresholds": ThresholdSpec,
    "report": ReportSpec,
    "gate": Limits,
    "schedule": Schedule,
    "scored": ScoredSpec,
    "pacs": PacsSpec,
}
TOP_KEYS = ("name", "method", "features", "outline", "model", *SECTIONS)

_EXPECTED = {
    "tuple_type": 'a list such as ["a", "b"]',
    "dict_type": "a table such as { key = value }",
    "model_type": "a table such as { key = value }",
    "string_type": "one text in quotes",
    "bool_parsing": "true or false",
    "path_type": "one path in quotes",
}


def keys_of(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def validation_errors(
    error: ValidationError, section: str, model: type[BaseModel], more_keys: Iterable[str] = ()
) -> Iterator[str]:
    """A line for each error. `more_keys` belong to the section and are read elsewhere."""
    expected: dict[str, list[str]] = {}
    for each in error.errors():
        path, owner = _trace(model, each["loc"])
        place = f"[{section}] {'.'.join(path)}".rstrip()
        message = each["msg"].removeprefix("Value error, ").rstrip(".")
        match each["type"]:
            case "extra_forbidden":
                known = [*keys_of(owner), *(more_keys if len(path) == 1 else ())]
                yield f"{place}: {unknown_key(path[-1], known, section)}"
            case "missing":
                yield f"{place} is missing."
            case "value_error":
                yield f"{place}: {message}{'' if message.endswith('?') else '.'}"
            case kind:
                wanted = f"Input should be {_EXPECTED[kind]}" if kind in _EXPECTED else message
                expected.setdefault(f"{place} = {each['input']!r:.60}", []).append(wanted)
    # A key that takes several kinds of value fails once for each.
    for place, (first, *others) in expected.items():
        kinds = [
            first.replace("Input", "It", 1),
            *(o.removeprefix("Input should be ") for o in others),
        ]
        yield f"{place}: {', or '.join(dict.fromkeys(kinds))}."


def unknown_key(key: str, known: Iterable[str], section: str = "") -> str:
    known = list(known)
    homes = {name: keys_of(model) for name, model in SECTIONS.items()} | {
        "outline": ["learn"],
        "model": ["learner", "seed"],
    }
    if key in ("name", "method") and section:
        return "This key belongs at the top of the file, above the first section."
    for home, keys in homes.items():
        if key in keys and home != section:
            return f"This key belongs under [{home}]."
    others = f" The keys are {listed(known, 30)}." if known else " This section takes none."
    return f"There is no such key.{suggestion(key, known) or others}"


def _trace(
    model: type[BaseModel], location: Iterable[int | str]
) -> tuple[list[str], type[BaseModel]]:
    """The keys in pydantic's location, without its names for types, and the last one's options."""
    path, owner = [], model
    for key in location:
        if isinstance(key, int) or key in ("<range>", "<labels>"):
            continue
        path.append(key)
        owner = model
        if field := model.model_fields.get(key):
            kinds = [kind for kind in _parts(field.annotation) if isinstance(kind, type)]
            if not any(issubclass(kind, BaseModel | Mapping) for kind in kinds):
                break
            model = next((kind for kind in kinds if issubclass(kind, BaseModel)), model)
    return path, owner


def _parts(annotation: Any) -> Iterator[Any]:
    yield get_origin(annotation) or annotation
    for inner in get_args(annotation):
        yield from _parts(inner)
