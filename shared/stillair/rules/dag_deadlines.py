"""The settings' deadlines that go by the clock, which catch a DAG that has no run at all."""

from datetime import datetime, timedelta
from functools import partial

from stillair.documents import digest
from stillair.engine.monitoring import DeadlineRule
from stillair.records.dags import DagHead
from stillair.records.health import DeadlineCheck, Late, latest_success
from stillair.records.keys import Key, Kind
from stillair.rules.alerts import AlertBuffer
from stillair.rules.known import Known
from stillair.rules.plan import Plan
from stillair.schedules.base import NoMoreTicksError
from stillair.schedules.cron import Cron
from stillair.times import as_minute

DAGS_PER_STEP = 25


def plan_new_checks(known: Known) -> Plan:
    """Give each new rule its item. An item whose rule has gone deletes itself."""
    plan, rules = Plan(), _rules(known)
    checks = known.db.records(DeadlineCheck, Kind.DEADLINE_CHECK, "") if rules else ()
    for name in sorted(rules.keys() - {check.rule for check in checks}):
        if deadline := _next_time(rules[name], known.now):
            plan.commit(DeadlineCheck(rule=name, deadline=deadline).save())
    return plan


def plan_check(known: Known, key: Key) -> Plan:
    plan, check = Plan(), known.db.get(DeadlineCheck, key)
    if check is None or check.deadline > known.now:
        return plan
    if (rule := _rules(known).get(check.rule)) is None:
        plan.commit(check.delete())
        return plan
    heads = list(map(DagHead.from_item, known.db.items(Kind.DAG, "", check.from_dag, limit=DAGS_PER_STEP)))
    alerts = AlertBuffer(known, plan)
    known.parallel([partial(_check_dag, known, alerts, head, rule, check.deadline) for head in heads])
    if len(heads) == DAGS_PER_STEP:
        check.from_dag, move = heads[-1].dag_id + "\0", check.save
        plan.wake(key)
    elif following := _next_time(rule, known.now):
        check.deadline, check.from_dag, move = following, "", check.save
    else:
        move = check.delete
    plan.commit(move(), *alerts.writes())
    return plan


def _check_dag(
    known: Known, alerts: AlertBuffer, head: DagHead, rule: DeadlineRule, deadline: datetime
) -> None:
    if not (head.takes_new_runs and rule.takes(dag := known.dag(head.version.dag_hash))):
        return
    since = deadline - timedelta(minutes=rule.minutes)
    if latest_success(known, head.dag_id, since) is None:
        reason = (
            f"A run should have succeeded by {as_minute(deadline)}, and none has since {as_minute(since)}."
        )
        alerts.deadline_missed(dag, Late(dag_id=head.dag_id, deadline=deadline, reason=reason))


def _rules(known: Known) -> dict[str, DeadlineRule]:
    return {digest(rule.to_json()): rule for rule in known.monitoring.deadlines if rule.at}


def _next_time(rule: DeadlineRule, now: datetime) -> datetime | None:
    try:
        return Cron(rule.at, rule.timezone).after(now)
    except NoMoreTicksError:
        return None
