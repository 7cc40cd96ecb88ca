"""From `[model]` to a learner, wrapped for its candidates and for models per stratum."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ConfigDict, Field, ValidationError

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.learner import Learner
from thyroflow.tasks.core.options import Options
from thyroflow.tasks.learners.candidates import BASE, Candidate, Candidates
from thyroflow.tasks.methods.catalogue import learner_class
from thyroflow.tasks.methods.per_stratum import PerStratum
from thyroflow.tasks.study.validation_errors import validation_errors

Kind = TypeVar("Kind", bound=Options)

_COMMON = ("seed", "folds", "groups")
"""What the base sets for every candidate."""


class _Change(Options):
    """A candidate. Its other keys are its learner's."""

    model_config = ConfigDict(extra="allow")

    learner: str | None = None
    add: str | tuple[str, ...] = ()


class _Wrapping(Options):
    """`[model]`. Its other keys are the learner's."""

    model_config = ConfigDict(extra="allow")

    per_stratum: bool = False
    candidates: dict[str, _Change] = Field(default_factory=dict)


def build_learner(name: str, options: Mapping[str, Any], context: Mapping[str, Any]) -> Learner:
    """`options` is `[model]` without `learner`, and `context` is pydantic's for validation."""
    wrapping = _validated(_Wrapping, options, context, "model")
    own = wrapping.model_extra or {}
    learner = _validated(learner_class(name), own, context, "model")
    if wrapping.candidates:
        base = Candidate(name=BASE, learner_name=name, learner=learner)
        others = (_candidate(*each, base, own, context) for each in wrapping.candidates.items())
        learner = Candidates(seed=learner.seed, candidates=(base, *others))
    if wrapping.per_stratum:
        if not learner.learns:
            raise InputError(
                f"[model] per_stratum: {name} is the same in every stratum. Remove it."
            )
        learner = PerStratum(seed=learner.seed, per_stratum=learner)
    return learner


def _candidate(
    name: str,
    change: _Change,
    base: Candidate,
    base_options: Mapping[str, Any],
    context: Mapping[str, Any],
) -> Candidate:
    section, own = f"model.candidates.{name}", change.model_extra or {}
    if name == BASE:
        raise InputError(f"[{section}]: {BASE} stands for [model] itself. Choose another name.")
    if fixed := [key for key in _COMMON if key in own]:
        raise InputError(
            f"[{section}] {fixed[0]}: all candidates share it, so set it under [model]."
        )
    learner_name = change.learner or base.learner_name
    kind = learner_class(learner_name)
    inherited = dict(base_options) if learner_name == base.learner_name else {}
    for key in _COMMON:
        if key in kind.model_fields and hasattr(base.learner, key):
            inherited[key] = getattr(base.learner, key)
    learner = _validated(kind, inherited | own, context, section)
    add = (change.add,) if isinstance(change.add, str) else change.add
    if add and not learner.learns:
        raise InputError(
            f"[{section}] add: an equation reads only the columns in its coefficients."
        )
    return Candidate(name=name, learner_name=learner_name, learner=learner, add=add)


def _validated(
    kind: type[Kind], options: Mapping[str, Any], context: Mapping[str, Any], section: str
) -> Kind:
    try:
        return kind.model_validate(options, context=dict(context))
    except ValidationError as error:
        others = ["learner", *(_Wrapping if section == "model" else _Change).model_fields]
        raise InputError(
            "\n".join(validation_errors(error, section, kind, dict.fromkeys(others)))
        ) from None
