"""The learner's sections of the report."""

from collections.abc import Sequence

from thyroflow.tasks.networks.sections.bands import bands
from thyroflow.tasks.networks.sections.comparison import comparison
from thyroflow.tasks.networks.sections.curves import curves
from thyroflow.tasks.networks.sections.findings import Findings
from thyroflow.tasks.networks.sections.insight import insight
from thyroflow.tasks.report.sections import Section


def report_sections(findings: Findings) -> Sequence[Section]:
    return [comparison(findings), curves(findings), insight(findings), bands(findings)]
