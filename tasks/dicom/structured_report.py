"""A finding as a DICOM measurement report (TID 1500). It carries no person's name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.coding import Code

from thyroflow.tasks.dicom.findings import (
    HEADER,
    Contour,
    Finding,
    Instance,
    Tracing,
    derived_uid,
    report_instance,
)

RESEARCH = "Made by thyroflow, which is research software and no medical device. Not for diagnosis."

_SCHEME = "99THYROFLOW"
_SERIES_NUMBER = 9001
_PROCEDURES = {
    "US": Code("25010-0", "LN", "US Thyroid gland"),
    "CT": Code("25045-6", "LN", "CT unspecified body region"),
    "MR": Code("25056-3", "LN", "MRI unspecified body region"),
}
_NODULE = Code("237495005", "SCT", "Thyroid nodule")
_THYROID = Code("69748006", "SCT", "Thyroid")
_CANCER = Code("111047", "DCM", "Probability of cancer")
_PROBABILITY = Code("122157", "DCM", "Probability")
_AXES = Code("103339001", "SCT", "Long axis"), Code("103340004", "SCT", "Short axis")
_CALLS = {True: Code("10828004", "SCT", "Positive"), False: Code("260385009", "SCT", "Negative")}
_COMMENT = Code("121106", "DCM", "Comment")
_PERCENT, _MM = Code("%", "UCUM", "percent"), Code("mm", "UCUM", "millimeter")
_WORD = r"(malignant|malignancy|cancer|carcinoma)"
_IS_CANCER = re.compile(rf"{_WORD} = (yes|true|1)|.* = {_WORD}", re.IGNORECASE)
_SHAPES = {"StudyDate": r"\d{8}", "PatientBirthDate": r"\d{8}", "PatientSex": "[MFO]"} | {
    "StudyTime": r"\d\d(\d\d(\d\d(\.\d{1,6})?)?)?"
}


@dataclass(frozen=True)
class Document:
    """Who a report is, apart from what it says."""

    study: str
    case_id: str
    uid: str
    supersedes: Sequence[str]
    release: str


def structured_report(finding: Finding, document: Document, header: Mapping[str, str]) -> Dataset:
    """`header` has the values of `HEADER` as the PACS gives them now."""
    observer = sr.DeviceObserverIdentifyingAttributes(derived_uid("thyroflow"), name="thyroflow")
    context = sr.ObservationContext(
        observer_device_context=sr.ObserverContext(
            sr.CodedConcept("121007", "DCM", "Device"), observer
        )
    )
    tracings = finding.tracings if finding.risk is not None else [None]
    groups = [_group(finding, document, each, first=not n) for n, each in enumerate(tracings)]
    earlier = [_reference(report_instance(uid), header) for uid in document.supersedes]
    withdrawn = finding.risk is None
    report = sr.ComprehensiveSR(
        evidence=[_reference(image, header) for image in finding.images],
        content=sr.MeasurementReport(context, _PROCEDURES[finding.modality], groups)[0],
        series_instance_uid=report_instance(document.uid).series_uid,
        series_number=_SERIES_NUMBER,
        sop_instance_uid=document.uid,
        instance_number=1,
        manufacturer="thyroflow",
        software_versions=document.release,
        series_description=f"thyroflow research: {'withdrawn' if withdrawn else 'nodule risk'}",
        is_complete=True,
        previous_versions=earlier or None,
        record_evidence=False,
        specific_character_set="ISO_IR 192",
    )
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = _SCHEME, "thyroflow"
    report.CodingSchemeIdentificationSequence = [scheme]
    return report


def _group(finding: Finding, document: Document, tracing: Tracing | None, *, first: bool) -> Any:
    """The risk is the case's, and so stands only with the first of its phases."""
    name = " ".join(filter(None, [document.case_id, tracing.phase if tracing else ""]))
    measurements = [
        sr.Measurement(code, size, _MM)
        for code, size in zip(_AXES, (tracing and tracing.axes_mm) or (), strict=False)
    ]
    evaluations, texts = [], [(_COMMENT, RESEARCH)]
    if first and finding.risk is not None:
        rule, threshold = next(iter(finding.thresholds.items()))
        kind = _CANCER if _IS_CANCER.fullmatch(finding.risk_of) else _PROBABILITY
        measurements += [
            sr.Measurement(kind, round(100 * finding.risk, 4), _PERCENT),
            sr.Measurement(_own("threshold", "Threshold"), round(100 * threshold, 4), _PERCENT),
        ]
        evaluations = [
            sr.QualitativeEvaluation(_own("call", "Call"), _CALLS[finding.risk >= threshold])
        ]
        texts += [
            (_own("risk_of", "Probability of"), finding.risk_of),
            (_own("rule", "Rule of the threshold"), rule),
        ]
    if first and finding.remark:
        texts.append((_COMMENT, finding.remark))
    if first and finding.risk is not None and document.supersedes:
        texts.append((_COMMENT, "This replaces thyroflow's earlier report on this case."))
    options: dict[str, Any] = {
        "tracking_identifier": sr.TrackingIdentifier(derived_uid(document.study, name), name),
        "finding_type": _NODULE,
        "finding_sites": [sr.FindingSite(_THYROID)],
        "algorithm_id": sr.AlgorithmIdentification(
            f"thyroflow {document.study}", str(finding.version)
        ),
        "measurements": measurements,
        "qualitative_evaluations": evaluations,
    }
    group = _with_regions(tracing.contours if tracing else (), options)
    for code, words in texts:
        group[0].ContentSequence.append(sr.TextContentItem(code, words, "CONTAINS"))
    return group


def _with_regions(contours: Sequence[Contour], options: dict[str, Any]) -> Any:
    regions = [
        sr.ImageRegion(
            "POLYLINE",
            np.array(each.points),
            sr.SourceImageForRegion(
                each.image.sop_class, each.image.uid, [each.frame] if each.frame else None
            ),
        )
        for each in contours
    ]
    if len(regions) > 1:
        return sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            referenced_regions=regions, **options
        )
    if regions:
        return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            referenced_region=regions[0], **options
        )
    return sr.MeasurementsAndQualitativeEvaluations(**options)


def _own(value: str, meaning: str) -> Code:
    return Code(value, _SCHEME, meaning)


def _reference(instance: Instance, header: Mapping[str, str]) -> Dataset:
    """As much of an object as highdicom takes from it. A malformed date or time is left empty."""
    dataset = Dataset()
    for keyword in HEADER:
        value = header[keyword] if re.fullmatch(_SHAPES.get(keyword, ".*"), header[keyword]) else ""
        if value or keyword != "IssuerOfPatientID":
            setattr(dataset, keyword, value or None)
    dataset.PatientName = None
    dataset.SeriesInstanceUID, dataset.SOPInstanceUID = instance.series_uid, instance.uid
    dataset.SOPClassUID = instance.sop_class
    return dataset
