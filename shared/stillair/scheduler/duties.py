"""What the scheduler does when it is woken for each kind of item."""

from stillair.records.keys import Kind
from stillair.rules.runs.advance import advance_run
from stillair.rules.runs.lineage import call_notifier_for_lineage
from stillair.scheduler.agenda import Duty
from stillair.scheduler.alerting import call_notifier, post_notice
from stillair.scheduler.audits import audit_dags
from stillair.scheduler.backfills import advance_backfill
from stillair.scheduler.events.batches import hand_over
from stillair.scheduler.events.delivery import deliver_event
from stillair.scheduler.events.rejudging import rejudge
from stillair.scheduler.gates import call_front_waiter, try_waiter_again
from stillair.scheduler.judging import judge_partition
from stillair.scheduler.probes import answer_probe
from stillair.scheduler.reparsing import reparse
from stillair.scheduler.reviews import review_partition
from stillair.scheduler.schedule import advance_schedule
from stillair.scheduler.vigils import keep_vigil
from stillair.scheduler.watchers import advance_watcher

DUTIES: dict[Kind, Duty] = {
    Kind.DAG: advance_schedule,
    Kind.RUN: advance_run,
    Kind.BACKFILL: advance_backfill,
    Kind.GATE: call_front_waiter,
    Kind.WAITER: try_waiter_again,
    Kind.EVENT: deliver_event,
    Kind.EVENT_BATCH: hand_over,
    Kind.PARTITION: judge_partition,
    Kind.REVIEW: review_partition,
    Kind.PERIOD_TIMER: keep_vigil,
    Kind.REJUDGE: rejudge,
    Kind.NOTICE: post_notice,
    Kind.OUTBOX: call_notifier,
    Kind.LINEAGE: call_notifier_for_lineage,
    Kind.SOURCE: reparse,
    Kind.WATCHER: advance_watcher,
    Kind.DEADLINE_CHECK: audit_dags,
    # A probe names its own job as the one to wake, which a worker of any release can read.
    Kind.EVALUATION: answer_probe,
}
