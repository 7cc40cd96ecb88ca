"""REDCap's exports, which put a patient's fields on one row and each repeating form below it."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace

from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.core.text import listed, matching, quoted
from thyroflow.tasks.tables.text_table import Table


def joined_forms(table: Table, wanted: Collection[str]) -> Table:
    """One row for each instance of the form that holds the cases, with its record's fields."""
    marks = [
        _position(table, name) for name in ("repeat_instrument", "repeat_instance", "event_name")
    ]
    if marks[1] is None:
        return table
    nothing = [""] * len(table.rows)
    instruments, instances, events = (nothing if at is None else table.columns[at] for at in marks)
    records = table.columns[0]
    forms = defaultdict[str, list[int]](list)
    for row, instance in enumerate(instances):
        forms[(instruments[row] or events[row] or "repeat") if instance else ""].append(row)
    if len(forms) < 2:
        return table
    fields = [at for at in range(1, len(table.columns)) if at not in marks]
    named = {header for pattern in wanted or "*" for header in matching(pattern, table.headers)}
    read = [at for at in fields if table.headers[at] in named]
    form = _form_of_cases(table, forms, read, strict=bool(wanted))
    cases, beside = forms.pop(form, []), defaultdict[str, list[int]](list)
    for name, rows in forms.items():
        for row in rows if not name or not _repeats(records, rows) else ():
            beside[records[row]].append(row)
    columns = [[column[row] for row in cases] for column in table.columns]
    faults = {new: table.faults[row] for new, row in enumerate(cases) if row in table.faults}
    for at in (at for at in fields if not any(columns[at])):
        cells, known = table.columns[at], dict[tuple[str, str], set[str]]()
        for new, row in enumerate(cases):
            if (key := (records[row], events[row])) not in known:
                filled = [other for other in beside[records[row]] if cells[other]]
                nearest = [other for other in filled if events[other] == events[row]] or filled
                known[key] = {cells[other] for other in nearest}
            if len(known[key]) == 1:
                (columns[at][new],) = known[key]
            elif known[key] and at in read:
                faults[new] = f"its record has several values of {table.headers[at]}. Export one."
    spoilt = {records[row]: row for rows in beside.values() for row in rows if row in table.faults}
    for new, record in enumerate(columns[0]):
        if record in spoilt:
            faults[new] = f"its record's row {table.rows[spoilt[record]]} is out of line. Mend it."
    note = f"Read as a REDCap export, with a case for each {quoted(form or 'record')}."
    if without := len(set(records) - set(columns[0])):
        note += f" Records that have none are left out: {without:,}."
    rows = [table.rows[row] for row in cases]
    return replace(table, columns=columns, rows=rows, faults=faults, notes=(*table.notes, note))


def _position(table: Table, name: str) -> int | None:
    """Under the header of a raw export, or of one with labels."""
    return next(iter(table.matches(f"redcap_{name}") or table.matches(name)), None)


def _repeats(records: list[str], rows: list[int]) -> bool:
    return len({records[row] for row in rows}) < len(rows)


def _form_of_cases(
    table: Table, forms: dict[str, list[int]], read: list[int], *, strict: bool
) -> str:
    """The repeating form with the columns that are `read`. Without one, the records are cases."""
    held = Counter(
        form
        for at in read
        for form in {form for form, rows in forms.items() if _fills(table.columns[at], rows)}
        if form
    )
    repeating = [form for form, _ in held.most_common() if _repeats(table.columns[0], forms[form])]
    if strict and len(repeating) > 1:
        raise InputError(
            f"{table.name}: the study reads the repeating forms {listed(map(quoted, repeating))}, "
            "and the export does not say which instances belong together. Export one of them."
        )
    ranked = [*repeating, *sorted(held, key=lambda form: (-held[form], form))]
    return ranked[0] if ranked else "" if "" in forms else min(forms)


def _fills(cells: list[str], rows: list[int]) -> bool:
    return any(cells[row] for row in rows)
