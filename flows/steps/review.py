"""After anything has happened to a study: its alerts, and its page."""

from thyroflow.flows.desk import Desk
from thyroflow.flows.steps.alerting import send_alerts, update_alerts
from thyroflow.flows.steps.page import write_page
from thyroflow.flows.timetable import zone_of
from thyroflow.registry.following import tracks, validated_auc
from thyroflow.registry.promotion import Reign
from thyroflow.tasks.evaluation.live import Live, has_fallen, live_performance


def review(desk: Desk) -> dict[int, Live]:
    """Returns each version's live performance."""
    with desk.read() as book:
        followed, champion = tracks(book), Reign.of(book).champion
    live = {n: live_performance(t.outcome, t.risk, t.call, t.patients) for n, t in followed.items()}
    with desk.write() as book:
        fallen = None
        if champion is not None and champion in live:
            fallen = has_fallen(live[champion], validated_auc(book, champion), desk.study.gate)
        update_alerts(book, fallen)
    send_alerts(desk)
    write_page(desk, zone_of(desk.study), followed)
    return live
