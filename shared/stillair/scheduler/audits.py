"""The settings' deadlines that go by the clock, which catch a DAG that has no run at all."""

from contextlib import suppress
from datetime import datetime, timedelta

from stillair.documents import digest
from stillair.engine.monitoring import DeadlineRule
from stillair.records.dags import DagHead
from stillair.records.health import DeadlineCheck, Late, latest_success
from stillair.records.keys import Kind
from stillair.records.messages import Wake
from stillair.rules.alerts import Herald
from stillair.scheduler.agenda import Agenda
from stillair.schedules.base import NoMoreTicksError
from stillair.schedules.cron import Cron
from stillair.store.database import LostRaceError
from stillair.store.stack import Store
from stillair.times import as_minute

DAGS_PER_STEP = 25


def plan_audits(store: Store) -> None:
    """Give each new rule its item. One whose rule has gone deletes itself."""
    rules = _rules(store)
    planned = (
        {audit.rule for audit in store.db.records(DeadlineCheck, Kind.DEADLINE_CHECK, "")} if rules else set()
    )
    for name in sorted(rules.keys() - planned):
        if deadline := _next_time(rules[name], store.runtime.now()):
            with suppress(LostRaceError):
                store.db.commit(DeadlineCheck(rule=name, deadline=deadline).save())


def audit_dags(agenda: Agenda, wake: Wake) -> None:
    store, herald = agenda.store, Herald(agenda)
    audit = store.db.get(DeadlineCheck, wake.key)
    if audit is None or audit.deadline > agenda.now():
        return
    rule = _rules(store).get(audit.rule)
    if rule is None:
        store.db.commit(audit.delete())
        return
    heads = list(map(DagHead.from_item, store.db.items(Kind.DAG, "", audit.from_dag, limit=DAGS_PER_STEP)))
    since = audit.deadline - timedelta(minutes=rule.minutes)
    for head in (head for head in heads if head.takes_new_runs):
        dag = store.dag(head.version.dag_hash)
        if rule.takes(dag) and latest_success(store, head.dag_id, since) is None:
            reason = (
                f"A run should have succeeded by {as_minute(audit.deadline)}, "
                f"and none has since {as_minute(since)}."
            )
            herald.is_late(dag, Late(dag_id=head.dag_id, deadline=audit.deadline, reason=reason))
    if len(heads) == DAGS_PER_STEP:
        audit.from_dag, move = heads[-1].dag_id + "\0", audit.save
        agenda.add(wake)
    elif following := _next_time(rule, agenda.now()):
        audit.deadline, audit.from_dag, move = following, "", audit.save
    else:
        move = audit.delete
    store.db.commit(move(), *herald.writes())
    herald.announce()


def _rules(store: Store) -> dict[str, DeadlineRule]:
    return {digest(rule.to_json()): rule for rule in store.monitoring.deadlines if rule.at}


def _next_time(rule: DeadlineRule, now: datetime) -> datetime | None:
    try:
        return Cron(rule.at, rule.timezone).after(now)
    except NoMoreTicksError:
        return None
