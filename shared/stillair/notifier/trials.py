"""`stillair alerts test`, from the stack's own role and network."""

from functools import partial

from stillair.engine.monitoring import TASK_EMAIL
from stillair.notifier.channels import channel_named, deliver
from stillair.notifier.wording import TEST_NAME
from stillair.records.alerts import Alert, Dispatch, PastDispatch, Trial
from stillair.records.keys import Key
from stillair.records.logs import scheduler_url
from stillair.store.stack import Store


def try_channels(store: Store, key: Key) -> None:
    trial, runtime = store.db.get(Trial, key), store.runtime
    if trial is None or trial.results is not None:
        return
    trial.known_channels = list(store.monitoring.channels)
    names = trial.known_channels if trial.channels is None else trial.channels
    names = names + [TASK_EMAIL] * bool(trial.emails)
    alert = Alert(
        occasion="success",
        at=runtime.now(),
        dag_id=TEST_NAME,
        reason="Someone ran `stillair alerts test`. Nothing is wrong.",
        log_url=scheduler_url(runtime, {}, trial.at),
    )
    channels = (channel_named(store, name, trial.emails) for name in names)
    dispatch = Dispatch(id=trial.id, alerts=[alert])
    errors = runtime.parallel([partial(deliver, store, channel, dispatch) for channel in channels])
    trial.results = dict(zip(names, errors, strict=True))
    # In the history, so that `doctor` sees that a channel which failed has been put right.
    delivered = (
        PastDispatch(
            at=runtime.now(),
            channel=name,
            emails=trial.emails if name == TASK_EMAIL else [],
            dispatch=Dispatch(id=f"{trial.id}-{name}", alerts=[alert]),
        )
        for name, error in trial.results.items()
        if error is None
    )
    store.db.commit(trial.put(), *(each.put() for each in delivered))
