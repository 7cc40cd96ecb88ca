"""No package that installing thyroflow pulls in is under the GPL."""

import re
import tomllib
from importlib.metadata import metadata, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"
# The Lesser GPL allows a library to be used under any licence.
GPL = re.compile(r"\bA?GPL|(?<!Lesser )(?<!Library )General Public License", re.IGNORECASE)


def pulled_in(requirements, extra, seen):
    for each in map(Requirement, requirements):
        if each.marker is None or each.marker.evaluate({"extra": extra}):
            for wanted in ("", *each.extras):
                if (key := (canonicalize_name(each.name), wanted)) not in seen:
                    seen.add(key)
                    pulled_in(requires(each.name) or (), wanted, seen)
    return {name for name, _ in seen}


def licences(fields):
    """Those that a user may choose among, as with several classifiers."""
    if expression := fields.get("License-Expression"):
        return re.sub(r"\([^()]* OR [^()]*\)", "a choice", expression).split(" OR ")
    classified = [c for c in fields.get_all("Classifier", ()) if c.startswith("License :: OSI")]
    # A whole licence text may go on to quote others, so only its heading counts.
    return classified or [fields.get("License", "").strip()[:200]]


def is_gpl(names):
    return all(map(GPL.search, names))


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["License :: OSI Approved :: GNU General Public License v3 (GPLv3)"], True),
        (["AGPL-3.0-only"], True),
        (["GNU GENERAL PUBLIC LICENSE Version 2"], True),
        (["License :: OSI Approved :: GNU Lesser General Public License v3 (LGPLv3)"], False),
        (["GPL-2.0-or-later", "Artistic-1.0"], False),
    ],
)
def test_the_gpl_is_recognised(names, expected):
    assert is_gpl(names) == expected


def test_no_required_package_is_under_the_gpl():
    required = tomllib.loads(PYPROJECT.read_text())["project"]["dependencies"]
    names = pulled_in(required, "", set())
    assert {"pydicom", "urllib3", "psycopg-binary"} <= names
    assert [name for name in sorted(names) if is_gpl(licences(metadata(name)))] == []
