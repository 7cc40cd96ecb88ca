"""Reading reports back, with programs that did not write them."""

import subprocess
import tempfile
from contextlib import contextmanager

import numpy as np


def items(dataset):
    for item in dataset.get("ContentSequence", ()):
        yield item
        yield from items(item)


def named(report, code):
    return [
        i
        for i in items(report)
        if i.get("ConceptNameCodeSequence") and i.ConceptNameCodeSequence[0].CodeValue == code
    ]


def numbers(report, code):
    return [float(each.MeasuredValueSequence[0].NumericValue) for each in named(report, code)]


def risk(report):
    """None for a withdrawal."""
    return next((each / 100 for each in numbers(report, "111047")), None)


def case_of(report):
    return named(report, "112039")[0].TextValue.split()[0]


def contours(report):
    """Each with the UID of its image."""
    return [
        (
            each.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID,
            np.reshape(each.GraphicData, (-1, 2)),
        )
        for each in items(report)
        if each.ValueType == "SCOORD"
    ]


def superseded(report):
    return [
        instance.ReferencedSOPInstanceUID
        for study in report.get("PredecessorDocumentsSequence", ())
        for series in study.ReferencedSeriesSequence
        for instance in series.ReferencedSOPSequence
    ]


def standing(reports):
    """Those that no other supersedes."""
    gone = {uid for report in reports for uid in superseded(report)}
    return [report for report in reports if report.SOPInstanceUID not in gone]


@contextmanager
def _saved(report):
    with tempfile.NamedTemporaryFile(suffix=".dcm") as file:
        report.save_as(file.name)
        yield file.name


def validated(report):
    """What dsrdump shows, once dciodvfy has found no error."""
    with _saved(report) as path:
        verified = subprocess.run(["dciodvfy", path], capture_output=True, text=True).stderr
        dumped = subprocess.run(["dsrdump", "+Pl", path], capture_output=True, text=True)
    assert "ComprehensiveSR" in verified
    assert [line for line in verified.splitlines() if "Error" in line] == []
    assert dumped.returncode == 0, dumped.stderr
    assert "E: " not in dumped.stderr
    return dumped.stdout
