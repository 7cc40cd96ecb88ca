"""Loading a study file, with all that is wrong with it in one message."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.learner import Learner
from thyroflow.tasks.core.outline import OutlineOptions
from thyroflow.tasks.core.text import folded, listed, quoted, suggestion
from thyroflow.tasks.evaluation.options import Limits, ThresholdSpec
from thyroflow.tasks.methods import NAMES, method_named
from thyroflow.tasks.methods.catalogue import learner_class
from thyroflow.tasks.study import conflicts
from thyroflow.tasks.study.cohort_spec import CohortSpec
from thyroflow.tasks.study.holdout_spec import HoldoutSpec
from thyroflow.tasks.study.model_table import build_learner
from thyroflow.tasks.study.pacs_spec import PacsSpec
from thyroflow.tasks.study.report_spec import ReportSpec
from thyroflow.tasks.study.schedule_spec import Schedule
from thyroflow.tasks.study.scored_spec import ScoredSpec
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.study.syntax import read_toml
from thyroflow.tasks.study.validation_errors import TOP_KEYS, unknown_key, validation_errors

Section = TypeVar("Section", bound=BaseModel)

MAX_NAME = 60
_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{MAX_NAME - 1}}}")


def load_study(path: Path) -> Study:
    path = Path(path).absolute()
    reader = _Reader(read_toml(path), {"folder": path.parent})
    problems = reader.problems
    problems += [
        f"{key}: {unknown_key(key, TOP_KEYS)}" for key in reader.keys if key not in TOP_KEYS
    ]
    name, method = reader.name(), reader.method()
    cohort = reader.section("cohort", CohortSpec)
    holdout = reader.section("holdout", HoldoutSpec)
    extractor = reader.section("features", method_named(method).extractor) if method else None
    outline = reader.outline(method)
    learner_name, learner = reader.learner(method, cohort)
    thresholds = reader.section("thresholds", ThresholdSpec)
    gate = reader.section("gate", Limits)
    schedule = reader.section("schedule", Schedule)
    report = reader.section("report", ReportSpec)
    scored = reader.section("scored", ScoredSpec)
    pacs = reader.section("pacs", PacsSpec) if "pacs" in reader.keys else None
    if extractor and schedule:
        problems += conflicts.dicom_conflicts(extractor, schedule, pacs)
    if cohort:
        problems += conflicts.report_conflicts(cohort, report) if report else ()
        problems += conflicts.cohort_conflicts(cohort)
        problems += conflicts.holdout_conflicts(cohort, holdout) if holdout else ()
        problems += conflicts.threshold_conflicts(cohort, thresholds) if thresholds else ()
        problems += conflicts.schedule_conflicts(cohort, schedule) if schedule else ()
        if extractor and learner:
            problems += conflicts.model_conflicts(cohort, extractor, learner)
    if len(problems) > 1:
        raise InputError("\n  ".join([f"{path.name} has {len(problems)} problems:", *problems]))
    if problems:
        raise InputError(f"{path.name}: {problems[0]}")
    assert cohort and holdout and extractor and outline and learner
    assert thresholds and gate and schedule and report and scored
    return Study(
        path=path.parent.resolve() / path.name,
        name=name,
        method=method,
        cohort=cohort,
        holdout=holdout,
        extractor=extractor.learning_outlines() if outline.learn else extractor,
        outline=outline,
        learner_name=learner_name,
        learner=learner,
        thresholds=thresholds,
        gate=gate,
        schedule=schedule,
        report=report,
        scored=scored,
        pacs=pacs,
    )


@dataclass(frozen=True)
class _Reader:
    """Each method gives nothing, and notes the problem, where its part of the file is wrong."""

    keys: dict[str, Any]
    context: dict[str, Path]
    problems: list[str] = field(default_factory=list)

    def name(self) -> str:
        name = str(self.keys.get("name", "")).strip()
        if not _NAME.fullmatch(name):
            self.problems.append(
                f"name {f'= {quoted(name)} cannot be used' if name else 'is missing'}. Give up to "
                f'{MAX_NAME} letters (a to z), digits, - and _, as in name = "small-nodules".'
            )
        return name

    def method(self) -> str:
        method = _choice(self.keys.get("method", ""))
        if method in NAMES:
            return method
        self.problems.append(
            f"method {f'= {quoted(method)} is unknown' if method else 'is missing'}."
            f"{suggestion(method, NAMES)} The methods are {listed(NAMES)}."
        )
        return ""

    def section(self, name: str, model: type[Section]) -> Section | None:
        return self._build(
            name, model, lambda keys: model.model_validate(keys, context=self.context)
        )

    def outline(self, method: str) -> OutlineOptions | None:
        if not method:
            return None
        own = method_named(method).extractor.outline_options
        options = self.section("outline", own or OutlineOptions)
        if options and options.learn and not own:
            self.problems.append(f"[outline] learn: {method} has no outliner. Remove the section.")
        return options

    def learner(self, method: str, cohort: CohortSpec | None) -> tuple[str, Learner | None]:
        section = self.keys.get("model")
        keys = section if isinstance(section, dict) else {}
        name = _choice(keys.get("learner", method and method_named(method).learner))
        if keys.get("per_stratum") and cohort and not cohort.strata:
            self.problems.append("[model] per_stratum: It needs strata under [cohort].")
        if not (name or method):
            return name, None
        try:
            model = learner_class(name)
        except InputError as error:
            self.problems.append(f"[model] learner: {error}")
            return name, None

        def build(options: dict[str, Any]) -> Learner:
            options.pop("learner", None)
            return build_learner(name, options, self.context)

        return name, self._build("model", model, build)

    def _build(
        self,
        name: str,
        model: type[BaseModel],
        build: Callable[[dict[str, Any]], Section],
    ) -> Section | None:
        keys = self.keys.get(name, {})
        if not isinstance(keys, dict):
            self.problems.append(f"{name} is a section. Write [{name}] and its keys below it.")
            return None
        try:
            return build({key: _as_list(model, key, value) for key, value in keys.items()})
        except ValidationError as error:
            self.problems.extend(validation_errors(error, name, model))
        except InputError as error:
            self.problems.extend(str(error).splitlines())
        return None


def _choice(value: object) -> str:
    return re.sub("[ _]", "-", folded(str(value)))


def _as_list(model: type[BaseModel], key: str, value: object) -> object:
    """One value stands for a list of one."""
    kind = model.model_fields[key].annotation if key in model.model_fields else None
    takes_list = get_origin(kind) is tuple and ... in get_args(kind)
    return [value] if takes_list and not isinstance(value, list | dict) else value
