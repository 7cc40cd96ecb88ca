"""From the study's settings and its cohort table to the schema of its tables."""

from collections import Counter
from collections.abc import Iterable

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import folded, listed, matching, quoted, suggestion
from thyroflow.tasks.study.cohort_spec import CohortSpec
from thyroflow.tasks.study.covariates import (
    expand,
    has_mixed_units,
    holds_numbers,
    is_free_text,
    unit_of,
)
from thyroflow.tasks.study.missing_codes import refuse_codes
from thyroflow.tasks.study.spec import Study
from thyroflow.tasks.tables.columns import ALL_IDS, Columns
from thyroflow.tasks.tables.grades import in_order
from thyroflow.tasks.tables.labels import label_key, spellings
from thyroflow.tasks.tables.limits import MAX_CATEGORIES
from thyroflow.tasks.tables.outcomes import NO, YES, counted
from thyroflow.tasks.tables.schema import TableSchema


def stated_schema(study: Study) -> TableSchema:
    """What the study file says before its table is seen."""
    spec = study.cohort
    return TableSchema(
        outcome=spec.outcome,
        positive=spec.positive,
        negative=spec.negative,
        columns=spec.columns,
        one_case_per_patient=spec.one_case_per_patient,
        covariates=spec.covariates,
        ratios=spec.ratios,
        missing=spec.missing,
        outlines=spec.outlines,
        eligible=spec.eligible,
        strata=spec.strata,
        groups=study.learner.groups_column(),
        holdout_date=study.holdout.date_column,
        holdout_column=study.holdout.column,
        sheet=spec.sheet,
        encoding=spec.encoding,
        decimal=spec.decimal,
        dates=spec.dates,
    )


def scoring_schema(schema: TableSchema, study: Study) -> TableSchema:
    """Today's study file may settle what a version would refuse or garble, and no more."""
    spec = study.cohort
    known = {label.casefold() for label in (*schema.positive, *schema.negative)}

    def extended(labels: tuple[str, ...], more: tuple[str, ...]) -> tuple[str, ...]:
        return (*labels, *(label for label in more if label.casefold() not in known))

    return schema.model_copy(
        update={
            "decimal": schema.decimal or spec.decimal,
            "dates": schema.dates or spec.dates,
            "sheet": schema.sheet or spec.sheet,
            # Today's comes first, so that a changed export needs no new version.
            "encoding": spec.encoding or schema.encoding,
            "positive": extended(schema.positive, spec.positive),
            "negative": extended(schema.negative, spec.negative),
        }
    )


def resolve_schema(study: Study, columns: Columns) -> TableSchema:
    spec, stated, table = study.cohort, columns.schema, columns.table
    if spec.sheet and table.sheet and folded(spec.sheet) != folded(table.sheet):
        raise InputError(
            f"{table.name} has no sheet {quoted(spec.sheet)}. The cases seem to be on "
            f"{quoted(table.sheet)}: correct sheet under [cohort]."
        )
    covariates, added = _inputs(study, columns)
    covariates, logs = _with_logs(spec, columns, covariates, added)
    added = tuple(name for name in added if name not in covariates)
    schema = stated.model_copy(update={"covariates": covariates, "added": added, "logs": logs})
    training = filter(None, (stated.groups, stated.holdout_date, stated.holdout_column))
    reported = [part for name in study.report.columns for part in spec.ratios.get(name, (name,))]
    used = [spec.outcome, *schema.needed, *training, *reported]
    _check_mappings(study, columns, used)
    columns.require(used)
    plain = dict.fromkeys(logs.get(name, name) for name in (*covariates, *added))
    read = [name for name in plain if name not in spec.ratios]
    _refuse_leaks(study, columns, [*read, *(part for p in spec.ratios.values() for part in p)])
    ordinal = _ordinal(study, columns, read)
    categorical = _categorical(study, columns, read, ordinal)
    if labelled := [name for name in logs.values() if name in categorical]:
        raise InputError(
            f"{table.name}, column {labelled[0]} holds categories, which have no logarithm. "
            "Remove it from log under [cohort]."
        )
    numeric = schema.model_copy(update={"categorical": categorical}).numeric
    for key, patterns in (("missing", spec.missing), ("real", spec.real)):
        for pattern in patterns:
            _listed_in(key, pattern, columns, [])
    refuse_codes(columns, numeric, spec.real)
    positive, negative = _outcome_labels(columns, spec)
    _check_named_labels(study, columns)
    marks = columns.notation.marks
    return schema.model_copy(
        update={
            "positive": positive,
            "negative": negative,
            "categorical": categorical,
            "ordinal": ordinal,
            "units": {name: unit for name in numeric if (unit := unit_of(columns, name))},
            "spellings": _spellings(study, columns, categorical) | ordinal,
            "usual_decimal": next(iter(marks)) if len(marks) == 1 else None,
        }
    )


def _inputs(study: Study, columns: Columns) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The covariates, and what the learner adds to them."""
    spec, stated = study.cohort, columns.schema
    wanted = study.learner.added_columns()
    extracted = [column.name for column in study.extractor.columns()]
    training = list(filter(None, (stated.groups, stated.holdout_date, stated.holdout_column)))
    reserved = (*ALL_IDS, spec.outcome, *extracted, *training, *wanted)
    covariates = expand(columns, spec.covariates, reserved)
    named = {*covariates, *wanted, *spec.eligible, spec.strata.column if spec.strata else None}
    patterned = {name for each in spec.covariates for name in matching(each, spec.ratios)}
    covariates += [
        name
        for name in spec.ratios
        if name not in named or (name in patterned and name not in (*covariates, *wanted))
    ]
    logs = set(map(_log_name, spec.log))
    added = [
        name
        for name in dict.fromkeys(wanted)
        if name not in covariates
        and (name in columns or name in spec.ratios or name in logs or not extracted)
    ]
    return tuple(covariates), tuple(added)


def _log_name(name: str) -> str:
    """A name of its own, so that no page shows a logarithm as the measurement."""
    return f"log({name})"


def _with_logs(
    spec: CohortSpec, columns: Columns, covariates: tuple[str, ...], added: tuple[str, ...]
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The covariates under their final names, and what each logarithm is taken of."""
    logs: dict[str, str] = {}
    for pattern in spec.log:
        found = _listed_in("log", pattern, columns, [*covariates, *spec.ratios])
        found = [name for name in found if name in covariates]
        if not found and _log_name(pattern) not in added:
            raise InputError(
                f"[cohort] log lists {quoted(pattern)}, which is no covariate. List it in "
                f"covariates, or let a candidate add {quoted(_log_name(pattern))}."
            )
        logs |= {_log_name(name): name for name in found or [pattern]}
    return tuple(_log_name(n) if _log_name(n) in logs else n for n in covariates), logs


def _outcome_labels(columns: Columns, spec: CohortSpec) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The cohort's positive and negative labels."""
    stated = (*spec.positive, *spec.negative)
    labels = columns.labels(spec.outcome, spellings(columns.cells(spec.outcome), stated))
    counts = Counter(label for label in labels if label is not None)
    where = f"{columns.table.name}, column {spec.outcome}"
    if not counts:
        raise InputError(f"{where} is empty. Training needs cases of both outcomes.")
    if not spec.positive:
        binary = {label_key(label) for label in (*YES, *NO)}
        if all(label_key(label) in binary for label, _ in counts.most_common(2)):
            return YES, NO
        raise InputError(
            f"{where} has {counted(labels)}. Set positive under [cohort] to the value or values "
            f"whose risk is wanted.{columns.table.encoding_hint}"
        )
    if counts.keys().isdisjoint(spec.positive):
        raise InputError(
            f"{where} has {counted(labels)}, and no {listed(map(quoted, spec.positive))}. "
            f"Set positive under [cohort] to one of its values.{columns.table.encoding_hint}"
        )
    commonest = [label for label, _ in counts.most_common() if label not in spec.positive][:1]
    # Any further value is then reported with its row, as it is in a later table.
    return spec.positive, spec.negative or tuple(commonest)


def _check_mappings(study: Study, columns: Columns, used: list[str]) -> None:
    known = [*ALL_IDS, *(column.name for column in study.extractor.columns())]
    for name, header in study.cohort.columns.items():
        if name not in (*known, *used) and (near := suggestion(name, known)):
            raise InputError(f"{study.path.name}: [cohort.columns] {name} is not used.{near}")
        if not columns.table.matches(header):
            raise InputError(
                f"{columns.table.name} has no column {quoted(header)}, which [cohort.columns] "
                f"gives for {name}.{suggestion(header, columns.table.headers)}"
                f"{columns.table.encoding_hint}"
            )


def _refuse_leaks(study: Study, columns: Columns, names: Iterable[str]) -> None:
    """By position, since one column can have two names."""
    files = [column.name for column in study.extractor.columns() if column.is_file]
    barred = {
        at: role
        for role in (*files, *ALL_IDS, study.cohort.outcome)
        for at in columns.positions(role)
    }
    for name in names:
        if name in columns and (role := barred.get(columns.position(name))):
            role = "the outcome" if role == study.cohort.outcome else role
            raise InputError(
                f"{columns.table.name}, column {name} is {role}, which must not reach a model. "
                f"Remove it from what the model reads in {study.path.name}."
            )


def _listed_in(key: str, pattern: str, columns: Columns, names: list[str]) -> list[str]:
    """Those of `names` that an entry under `key` stands for. It must fit some column."""
    if not matching(pattern, (*names, *columns.table.headers, *columns.schema.columns)):
        raise InputError(
            f"{columns.table.name} has no column {quoted(pattern)}, which {key} under "
            f"[cohort] lists.{suggestion(pattern, columns.table.headers)}"
            f"{columns.table.encoding_hint}"
        )
    return matching(pattern, names)


def _ordinal(study: Study, columns: Columns, names: list[str]) -> dict[str, tuple[str, ...]]:
    return {
        name: _grades(columns, name, stated)
        for pattern, stated in study.cohort.ordinal.items()
        for name in _listed_in("ordinal", pattern, columns, names)
    }


def _grades(columns: Columns, name: str, stated: tuple[str, ...]) -> tuple[str, ...]:
    labels = spellings(columns.cells(name), stated)
    where = f"{columns.table.name}, column {name}"
    if stated and (others := [label for label in labels if label not in stated]):
        raise InputError(
            f"{where} has {listed(map(quoted, others))}, which ordinal under [cohort] does not "
            f"list. Give each its place there, or correct the cells.{columns.table.encoding_hint}"
        )
    order = tuple(dict.fromkeys(stated)) or in_order(name, labels)
    if order is None:
        raise InputError(
            f"{where}: the order of {listed(map(quoted, labels))} is not evident. Give it under "
            f'[cohort] from the lowest risk up: ordinal = {{ {quoted(name)} = ["low", "high"] }}.'
        )
    return order


def _categorical(
    study: Study, columns: Columns, names: list[str], ordinal: Iterable[str]
) -> tuple[str, ...]:
    stated = set(ordinal)
    for pattern in study.cohort.categorical:
        stated.update(_listed_in("categorical", pattern, columns, names))
    text = {name for name in names if name not in stated and not holds_numbers(columns, name)}
    for name in names:
        if name not in stated and has_mixed_units(columns, name):
            marked = columns.reading(columns.position(name)).marked
            examples = {each.unit: quoted(cell) for cell, each in marked.items() if each.unit}
            raise InputError(
                f"{columns.table.name}, column {name} has numbers in several units, such as "
                f"{listed(examples.values(), 3)}. Convert them to one, or list it in categorical "
                "under [cohort]."
            )
    return tuple(name for name in names if name in stated or name in text)


def _spellings(
    study: Study, columns: Columns, categorical: tuple[str, ...]
) -> dict[str, tuple[str, ...]]:
    strata = study.cohort.strata
    others = (columns.schema.groups, strata.column if strata and not strata.cuts else None)
    found = {name: spellings(columns.cells(name)) for name in (*categorical, *others) if name}
    for name, labels in found.items():
        where = f"{columns.table.name}, column {name}"
        if not labels:
            raise InputError(f"{where} is empty. Fill it in, or remove it from the study.")
        if is_free_text(labels, len(columns)):
            raise InputError(
                f"{where} has {len(labels):,} different values in {len(columns):,} rows, such as "
                f"{listed(map(quoted, labels[:3]))}. Categories can be at most {MAX_CATEGORIES}, "
                "and most must repeat. Group them, or remove the column from the study."
            )
    return found


def _check_named_labels(study: Study, columns: Columns) -> None:
    """A misspelt label would quietly select no case."""
    spec, holdout = study.cohort, study.holdout
    named = [(holdout.column, holdout.values, "[holdout]")] if holdout.column else []
    if spec.strata and not spec.strata.cuts:
        if spec.strata.column not in columns:
            raise InputError(
                f"[cohort] strata names {spec.strata.column}, which is worked out from other "
                "columns and has no categories. Give it cuts."
            )
        strata = (*study.thresholds.fixed, *study.thresholds.serve_strata)
        named.append((spec.strata.column, strata, "[thresholds]"))
    for name, labels, key in named:
        present = spellings(columns.cells(name))
        for label in labels:
            if label_key(label) not in map(label_key, present):
                raise InputError(
                    f"{columns.table.name}, column {name} has no {quoted(label)}, which {key} "
                    f"names. Its values are {listed(map(quoted, present))}."
                    f"{columns.table.encoding_hint}"
                )
