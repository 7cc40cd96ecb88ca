"""Feeds spoilt tables or study files to their readers, under a cap on memory and time.

    python -m tests.tasks.tables.fuzz {text,workbook,parquet,study} CPU_SECONDS FOLDER [SEED]

Anything but a result or an InputError is a finding, and its input is kept in FOLDER/findings.
"""

# ruff: noqa: SIM905

import io
import logging
import math
import random
import re
import resource
import shutil
import signal
import sys
import time
import tomllib
import traceback
import zipfile
from collections import Counter
from datetime import date
from decimal import Decimal
from pathlib import Path

import pandas as pd

from tests.tasks.study.studies import as_csv, as_workbook
from thyroflow.tasks.core.errors import InputError
from thyroflow.tasks.methods import NAMES
from thyroflow.tasks.study.cohort import read_cohort, suspects
from thyroflow.tasks.study.file import load_study
from thyroflow.tasks.study.template import propose_study
from thyroflow.tasks.tables.cases import case_from_cells, read_cases
from thyroflow.tasks.tables.outcomes import read_outcomes
from thyroflow.tasks.tables.schema import TableSchema

MEMORY = 2 * 2**30
SECONDS_AN_INPUT = 10

HEADER = ["patient_id", "age", "sex", "tsh", "tirads", "exam", "image", "malignant"]
ROWS = [
    [f"P{n}", 30 + n, "FM"[n % 2], 0.25 * (n + 1), 2 + n % 4, date(2024, 1, 13 + n), "a.png", n % 2]
    for n in range(12)
]
STUDY = """name = "fuzz"
method = "clinical"
[cohort]
table = "{table}"
outcome = "malignant"
covariates = ["age", "sex", "t*"]
ordinal = "tirads"
log = "tsh"
missing = [999]
strata = {{ column = "age", cuts = [35] }}
[cohort.eligible]
age = {{ min = 18 }}
[cohort.ratios]
ratio = ["tsh", "age"]
[holdout]
date = "exam"
from = 2024-01-20
"""
MORE = """[model]
seed = 1
[model.candidates.more]
add = "image"
[thresholds]
rules = ["max-f1", "sensitivity:0.95"]
fixed = { "<35" = 0.5 }
[report]
compare = { tirads = 4 }
subgroups = ["sex"]
[schedule]
score = "30 1 * * *"
timezone = "Europe/Zurich"
[scored]
rename = { old = "age" }
"""
CELLS = [
    *"NA ? . .a #NULL! #REF! <0.01 >1,300 ≤5 <1.234 1.234 1,234 1e308 1e-320 1e999 -0 0 999 -99 9 "
    "４ ٣ ² 10² 4a IV TR3 12mm 4,5cm mm years mU/L % Mean median Total SD 45356 20240230 31/12/99 "
    '1.2.3 0000-00-00 10-May =1+1 =B2 \'=1 ="007" " \' , ; | s3://b/k C:\\a ../.. * [ ß İ '
    "patient_id case_id nodule_id malignant redcap_repeat_instance redcap_repeat_instrument "
    "log(tsh) bethesda TRUE".split(),
    *("", " ", "\n", "\r", "\t", "\u200b", "\u2028", "1 234,5", "2024-01-31 25:61", "a b c:"),
    *("9" * 400, "1" * 5000, "1," * 3000, "a" * 5000, " " * 3000 + "x", "a/" * 2000, "1 " * 3000),
]
VALUES = [
    *'0 -1 1 0.5 1e308 inf nan true "" "*" "?" "age" "sex" "tsh" "malignant" "patient_id" [] {} '
    '[[]] [{}] [""] ["age","age"] {a=1} {age=[]} {age={}} {column="sex"} {min=1} {""=1} 2024-01-31 '
    '12:00:00 0001-01-01 2024-01-31T00:00:00Z "\\u0000" "~nobody/x" "~" "/" ".." "s3://b" "C:\\x" '
    '"utf-16" "idna" "rot13" "unicode_escape" "sensitivity:nan" "fixed:" "log(tsh)" “x”'.split(),
    *("9" * 400, "9" * 5000, "[" * 2000, "{a=" * 2000, f'"{"a" * 5000}"', f'"{"a/" * 2000}"'),
    *(f'"{"*a" * 200}"', '"' * 3001, '"""' + "\\" * 999, "'''a" * 2000, '"0 0 31 2 *"', "“" * 3000),
]
XML = [
    *(b'r="A99999999999"', b'r="XFD1"', b'r="99999999999"', b'r="0"', b's="9999"', b't="d"'),
    *(b't="e"', b't="b"', b't="s"', b't="str"', b"<f>1</f>", b"<v>1e999</v>", b"<v>-1</v>"),
    *(b'<mergeCell ref="A2:A1048576"/>', b'<mergeCell ref="C9:A1"/>', b"<fill/>", b"_x000D_"),
    *(b'<mergeCell ref="ZZZ1:ZZZ3"/>', b'date1904="1"', b'state="hidden"', b'numFmtId="46"', b""),
]


def spoilt_bytes(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, length = rng.randrange(len(content) + 1), rng.choice([0, 1, 1, 4, 40])
        other = rng.randrange(len(content) + 1)
        content[at : at + length] = rng.choice(
            [b"", rng.randbytes(length), b"\xff" * length, content[other : other + 40]]
        )
    return bytes(content)


def spoilt_rows(rng):
    rows = [list(HEADER), *map(list, ROWS[: rng.choice([1, 2, 12, 12, 12])])]
    if rng.random() < 0.15:
        rows[0] += ["redcap_repeat_instrument", "redcap_repeat_instance", "redcap_event_name"]
        for row in rows[1:]:
            row[0] = f"P{rng.randrange(4)}"
            row += [*rng.choice([("", ""), ("a", 1), ("b", 2), ("", 1)]), rng.choice("xy")]
            row[rng.randrange(1, 8)] = ""
    for _ in range(rng.choice([0, 1, 2, 5])):
        row, at, cell = rng.choice(rows), rng.randrange(len(HEADER)), rng.choice(CELLS)
        match rng.randrange(8):
            case 0:
                rows.insert(rng.randrange(len(rows) + 1), rng.choices(CELLS, k=at + 1))
            case 1:
                row[at:at] = [cell]
            case 2:
                for each in rows[1:]:
                    each[at : at + 1] = [rng.choice([cell, cell, rng.choice(CELLS)])]
            case 3:
                for each in rows[1:]:
                    each[at : at + 1] = [f"{value}{cell}" for value in each[at : at + 1]]
            case _:
                row[at : at + 1] = [cell + rng.choice(["", "", rng.choice(CELLS)])]
    return rows


def text(rng):
    content = as_csv(spoilt_rows(rng), rng.choice(",;\t|"), rng.choice(".,"))
    content = content.encode(rng.choice(["utf-8", "utf-8", "utf-16", "cp1252"]), "replace")
    return "t.csv", spoilt_bytes(rng, content) if rng.random() < 0.3 else content


def workbook(rng):
    saved, packed = io.BytesIO(), io.BytesIO()
    as_workbook(spoilt_rows(rng)).save(saved)
    if rng.random() < 0.15:
        return "t.xlsx", spoilt_bytes(rng, saved.getvalue())
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(packed, "w") as new:
        target = rng.choice([*old.namelist(), *["xl/worksheets/sheet1.xml"] * 9])
        for name in old.namelist():
            xml = old.read(name)
            for _ in range(rng.randrange(4) if name == target else 0):
                piece = rng.choice(XML)
                place = rb"<v>[^<]*</v>|<[^<>]*/>" if piece[:1] == b"<" else rb'\w+="[^"]*"'
                if rng.random() < 0.1 or not (places := list(re.finditer(place, xml))):
                    xml = spoilt_bytes(rng, xml)
                else:
                    start, end = rng.choice(places).span()
                    xml = xml[:start] + piece + xml[end:]
            if name != target or rng.random() > 0.05:
                new.writestr(name, xml)
    return "t.xlsx", packed.getvalue()


def parquet(rng):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    odd = [[1, 2], {"a": 1}, b"\xff", Decimal("1.50"), date(1, 1, 1), math.inf, 2**63, None, True]
    odd += [pd.Timedelta(1), pd.Timestamp(0, tz="UTC"), pd.Period("2024-01"), rng.choice(CELLS)]
    frame[name := rng.choice(HEADER)] = [rng.choice(odd)] * len(frame)
    if rng.random() < 0.2 and not isinstance(frame[name][0], list | dict):
        frame = frame.set_index(name)
    content = frame.to_parquet(compression=rng.choice([None, "snappy"]))
    return "t.parquet", spoilt_bytes(rng, content) if rng.random() < 0.7 else content


class Studies:
    def __init__(self, folder):
        (folder / "t.csv").write_text(as_csv([HEADER, *ROWS]))
        proposed = [propose_study(name, folder / "t.csv", folder / "s.toml") for name in NAMES]
        self.seeds = [re.sub(r"(?m)^##.*\n", "", each) for each in proposed]
        self.seeds += [STUDY.format(table="t.csv") + MORE] * 10

    def __call__(self, rng):
        lines = rng.choice(self.seeds).splitlines()
        for _ in range(rng.choice([1, 1, 1, 3])):
            at = rng.randrange(len(lines))
            key, value = lines[at].lstrip("# ").partition(" =")[0], rng.choice(VALUES)
            forms = [value] * 5 + [f"[{value}]", f"{{ age = {value} }}", f"{{ {value} = 1 }}"]
            other = rng.choice(rng.choice(self.seeds).splitlines()).lstrip("# ")
            changed = f"{key.strip('[]')} = {rng.choice(forms)}"
            lines[at : at + (rng.random() < 0.8)] = [other if rng.random() < 0.3 else changed]
        content = "\n".join(lines).encode()
        return "spoilt.toml", spoilt_bytes(rng, content) if rng.random() < 0.1 else content


def read_study(path):
    study = load_study(path)
    cohort = read_cohort(study)
    suspects(cohort)
    assert TableSchema.model_validate_json(cohort.schema.model_dump_json()) == cohort.schema
    for case in [case for case in cohort.cases if not case.problem][:3]:
        assert all(math.isfinite(v) for v in case.values.values() if isinstance(v, float))
        again = case_from_cells(case.cells, case.place, cohort.schema, study.extractor, None)
        assert again.values == case.values, "the ledger would give the case other values"


def actions(path, clean, rng):
    if path.suffix == ".toml":
        return [lambda: read_study(path)]
    study, schema = clean
    (settings := path.with_name("study.toml")).write_text(STUDY.format(table=path.name))
    others = [
        lambda: read_cases(path, schema, study.extractor, outcome=False),
        lambda: read_outcomes(path, schema),
        lambda: tomllib.loads(propose_study(rng.choice(NAMES), path, settings)),
    ]
    return [lambda: read_study(settings), rng.choice(others)]


class Hang(BaseException):
    pass


def hang(*_):
    raise Hang


def fuzz(kind, seconds, folder, seed):
    (findings := folder / "findings").mkdir(parents=True, exist_ok=True)
    studies = Studies(folder)
    make = {"text": text, "workbook": workbook, "parquet": parquet, "study": studies}[kind]
    (folder / "study.toml").write_text(STUDY.format(table="t.csv"))
    study = load_study(folder / "study.toml")
    clean = study, read_cohort(study).schema
    logging.disable()
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, hang)
    rng, counts, end = random.Random(seed), Counter(), time.process_time() + seconds
    while time.process_time() < end:
        name, content = make(rng)
        (path := folder / name).write_bytes(content)  # It is still there after a hard crash.
        for action in actions(path, clean, rng):
            signal.setitimer(signal.ITIMER_PROF, SECONDS_AN_INPUT)
            try:
                action()
                counts["read"] += 1
            except InputError:
                counts["refused"] += 1
            except (Exception, Hang) as error:
                frames = traceback.extract_tb(error.__traceback__)
                last = [frame for frame in frames if "thyroflow" in frame.filename][-1:] or frames
                found = f"{type(error).__name__}-{Path(last[-1].filename).stem}-{last[-1].lineno}"
                counts[found] += 1
                shutil.copy(path, findings / f"{found}{path.suffix}")
                (findings / f"{found}.txt").write_text(traceback.format_exc()[-3000:], "utf-8")
            signal.setitimer(signal.ITIMER_PROF, 0)
    sys.stdout.write(f"{kind}: {dict(counts)}\n")
    return int(any(findings.iterdir()))


if __name__ == "__main__":
    kind, seconds, folder, *seed = sys.argv[1:]
    sys.exit(fuzz(kind, float(seconds), Path(folder).absolute(), int(*seed)))
