"""For Prometheus. The labels are studies' names and fixed codes, never a patient or a file."""

from collections import Counter
from collections.abc import Iterable

from fastapi import APIRouter, Response
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from thyroflow.flows.console.access import ApiViewer, Visitor
from thyroflow.flows.console.answers import study_state
from thyroflow.registry.alerts import AlertKind, open_alerts
from thyroflow.registry.orm import now
from thyroflow.registry.run_totals import run_totals
from thyroflow.registry.runs import RunKind, last_good_run
from thyroflow.registry.worklist import cases_by_state, catch_up

router = APIRouter(include_in_schema=False)


@router.get("/metrics")
def metrics(visitor: ApiViewer) -> Response:
    return Response(generate_latest(_Studies(visitor)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Studies(Collector):
    def __init__(self, visitor: Visitor) -> None:
        self._visitor = visitor

    def collect(self) -> Iterable[Metric]:
        runs = CounterMetricFamily(
            "thyroflow_runs", "Runs in the ledger.", labels=["study", "kind", "result"]
        )
        age = _gauge("last_success_age_seconds", "Since the last run that succeeded.", "kind")
        cases = _gauge("cases", "Cases by their present status.", "status")
        alerts = _gauge("open_alerts", "Open alerts.", "kind")
        failing = _gauge("failing", "1 while the console shows the study as failing.")
        for name in self._visitor.console.ledger.studies():
            context = self._visitor.study(name)
            catch_up(context.ledger, name)
            with context.read() as tx:
                for (kind, good), count in run_totals(tx).items():
                    runs.add_metric([name, kind.value, "succeeded" if good else "failed"], count)
                for kind in RunKind:
                    if run := last_good_run(tx, kind):
                        age.add_metric([name, kind.value], (now() - run.at).total_seconds())
                for state, count in cases_by_state(tx).items():
                    cases.add_metric([name, state.value], count)
                opened = Counter(alert.kind for alert in open_alerts(tx))
            for each in AlertKind:
                alerts.add_metric([name, each.value], opened[each])
            failing.add_metric([name], study_state(self._visitor, context).notices[0].tone == "bad")
        return runs, age, cases, alerts, failing


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"thyroflow_{name}", meaning, labels=["study", *labels])
