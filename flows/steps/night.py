"""One pass over the inbox, committed to the ledger in one transaction."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from thyroflow.flows.stages import stage
from thyroflow.flows.steps.inbox import UNMOUNTED, Arrivals, Inbox
from thyroflow.flows.steps.naming import Naming
from thyroflow.flows.steps.news import News
from thyroflow.flows.steps.scoring import Scoring
from thyroflow.registry import schema, scores
from thyroflow.registry.files import CHANGED
from thyroflow.registry.ledger import Book, Row
from thyroflow.registry.pasts import pasts, to_score_again
from thyroflow.registry.promotion import Reign
from thyroflow.registry.runs import Kind, counts, last_good_run, last_with_news, record_run
from thyroflow.registry.statements import remember_table


@dataclass(frozen=True)
class Night:
    run: int
    at: datetime
    entries: Sequence[scores.Entry]
    arrivals: Arrivals
    redone: frozenset[str]
    """The cases that a withdrawn version had scored."""


def answer_inbox(scoring: Scoring, started: datetime, *, rescore: bool) -> Night:
    """Start over if another run commits first. What was extracted meanwhile is in the cache."""
    while (night := _attempt(scoring, started, rescore)) is None:
        continue
    return night


def _attempt(scoring: Scoring, started: datetime, rescore: bool) -> Night | None:
    desk = scoring.session.desk
    with desk.read() as book:
        previous = _id(last_with_news(book, Kind.INBOX))
        redone, withdrawn = _withdrawn_scores(book, scoring.version)
    inbox = Inbox(desk, scoring.version, scoring.layout, scoring.extraction)
    arrivals = stage("read the inbox", inbox.arrivals, everything=rescore)
    news = _news(scoring, arrivals, withdrawn, rescore)
    entries, waiting = [], set[str]()
    for entry in news.worth_telling(scoring.score(list(news.pending.values()))):
        if entry.measured.problem in (CHANGED, UNMOUNTED):
            arrivals.waiting += 1
            waiting.add(entry.source)
        else:
            entries.append(entry)

    with desk.write() as book:
        if _id(last_with_news(book, Kind.INBOX)) != previous:
            return None
        at = schema.now()
        run = record_run(
            book,
            Kind.INBOX,
            started,
            at=at,
            version=scoring.version,
            rules=scoring.scorer.manifest.thresholds.rules,
            undelivered=True,
            problems=arrivals.broken,
            redone=() if waiting else redone,
            **counts(entry.score for entry in entries),
        )
        scores.append(book, run, scoring.version, scores.Channel.INBOX, entries, at)
        for table in arrivals.tables:
            stamp = "" if table.source in waiting else table.finished
            remember_table(book, table.source, table.said, table.locations, stamp)
    return Night(run, at, entries, arrivals, frozenset(row.case_id for row in withdrawn))


def _news(scoring: Scoring, arrivals: Arrivals, withdrawn: Sequence[Row], rescore: bool) -> News:
    naming = Naming(scoring)
    tables = [replace(table, cases=naming.named(table.cases)) for table in arrivals.tables]
    with scoring.session.desk.read() as book:
        past = pasts(book, {f.measured.case.case_id for table in tables for f in table.cases})
    news = News(scoring, past, rescore)
    for table in tables:
        news.consider(table)
    arrivals.broken += news.overruled.values()
    news.close(withdrawn)
    return news


def _withdrawn_scores(book: Book, version: int) -> tuple[list[list[int | None]], list[Row]]:
    """Each withdrawn version with its newest score, and those scores that need replacing.

    The first is kept with the run, so that later nights need not search the scores again.
    """
    withdrawn = sorted(Reign.of(book).withdrawn - {version})
    newest = [[number, scores.newest_id(book, number)] for number in withdrawn]
    previous = last_good_run(book, Kind.INBOX)
    if previous and previous.redone == newest:
        return newest, []
    return newest, to_score_again(book, withdrawn)


def _id(run: Row | None) -> int | None:
    return None if run is None else run.id
