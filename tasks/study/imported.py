"""The study file of a site that has imported a version, and may have no cohort."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from thyroflow.tasks.core.options import LOCAL_FOLDER
from thyroflow.tasks.evaluation.options import ThresholdSpec
from thyroflow.tasks.methods import method_named
from thyroflow.tasks.methods.catalogue import LEARNERS
from thyroflow.tasks.study.cohort_spec import CohortSpec
from thyroflow.tasks.study.template import toml_value

_OF_THE_OTHER_SITE = ("table", "sheet", "encoding", "decimal", "dates")


def imported_study(name: str, method: str, learner: str, settings: Mapping[str, str]) -> str:
    """`settings` are those with which the version was trained."""
    outline = method_named(method).extractor.outline_options
    lines = [
        "## Written by thyroflow import. The imported version reads tables as it did where it was",
        "## trained: yours need the columns that are named here, in the same units.",
        f"name = {toml_value(name)}",
        f"method = {toml_value(method)}",
        "",
        "[cohort]",
        "## Only train reads this table. It need not exist.",
        'table = "cohort.csv"',
        *_keys("cohort", CohortSpec, settings),
        "",
        "[features]",
        *_keys("features", method_named(method).extractor, settings),
        *(["", "[outline]", *_keys("outline", outline, settings)] if outline else ()),
        "",
        "[model]",
        # An equation's coefficients are in the version, and training it again would add nothing.
        *(
            [f"learner = {toml_value(learner)}"]
            if learner in LEARNERS.keys() - {"equation"}
            else []
        ),
        "",
        "[thresholds]",
        *_keys("thresholds", ThresholdSpec, settings),
    ]
    return "\n".join(lines) + "\n"


def _keys(section: str, model: type[BaseModel], settings: Mapping[str, str]) -> Iterator[str]:
    values = {
        key: _value(settings[f"{section}.{key}"])
        for key in model.model_fields
        if settings.get(f"{section}.{key}", LOCAL_FOLDER) != LOCAL_FOLDER
        and key not in _OF_THE_OTHER_SITE
    }
    if section == "cohort" and not values.get("covariates") and "model.coefficients" in settings:
        terms = _value(settings["model.coefficients"])
        if settings["method"] == "clinical":
            values["covariates"] = list(dict.fromkeys(t.partition("=")[0].strip() for t in terms))
    for key, value in values.items():
        default = model.model_fields[key].get_default(call_default_factory=True)
        if value not in (None, [], {}, default, list(default) if type(default) is tuple else None):
            yield f"{key} = {toml_value(value)}"


def _value(setting: str) -> Any:
    """Text is stored as it is, and all else as JSON. TOML has no null."""
    try:
        return json.loads(
            setting, object_hook=lambda table: {k: v for k, v in table.items() if v is not None}
        )
    except ValueError:
        return setting
