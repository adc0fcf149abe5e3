"""A watcher's turns, with no stack."""

import asyncio
import json
import sys
import warnings
from collections import deque

import pytest

from stillair import DAG, Asset, EmptyOperator
from stillair.engine.watchers import (
    Memory,
    TurnReport,
    TurnRequest,
    WatchedTrigger,
    back_off_after,
    pause_after,
)
from stillair.errors import DefinitionError, IgnoredArgumentWarning
from stillair.folders.options import DagOptions
from stillair.folders.queue_routes import Route, routed
from stillair.sdk.assets.schedules import PartitionedAssetTimetable
from stillair.sdk.loading.serializing import serialize_dag
from stillair.sdk.migration_check.needs import needs_of_dag
from stillair.sdk.triggers.acknowledgements import acknowledge
from stillair.sdk.triggers.base import BaseEventTrigger, TriggerEvent
from stillair.sdk.triggers.shared_streams import SharedStreamProducer, reject_shared_stream_event
from stillair.sdk.triggers.standard import DirectoryFileDeleteTrigger, FileDeleteTrigger, FileTrigger
from stillair.sdk.watchers import serializing as forms
from stillair.sdk.watchers import turns
from stillair.sdk.watchers.declaring import AssetWatcher

# What a trigger sees outside, and what happens, in order.
WORLD, STEPS = [], []


@pytest.fixture(autouse=True)
def afresh():
    WORLD.clear()
    STEPS.clear()


class Services:
    def __init__(self):
        self.state, self.refuses = {}, False

    def store_event(self, trigger, payload, messages):
        if self.refuses:
            raise OSError("DynamoDB is away.")
        STEPS.append(("stored", trigger, payload))

    def stored_messages(self, messages):
        return []

    def asset_state(self, asset, key):
        return self.state.get((asset, key))

    def set_asset_state(self, asset, key, value):
        self.state[asset, key] = value


class Watch:
    def __init__(self, *triggers, **options):
        self.triggers, self.options = triggers, {"seconds": 60} | options
        self.services, self.report = Services(), TurnReport()

    def turn(self):
        """Returns the payloads that it stored."""
        where = WatchedTrigger(dag_id="d", root="", file="", asset="a", name="w", assets=["a"])
        memory = Memory.model_validate_json(self.report.memory.to_json())
        request = TurnRequest(
            watcher_id="0" * 16, triggers=[where] * len(self.triggers), memory=memory, **self.options
        )
        turn, before = turns.WatcherTurn(self.triggers, request, self.services), len(STEPS)
        try:
            turn.take()
        finally:
            turn.close()
        self.report, self.complaint = turn.report, turn.complaint
        return [step[2] for step in STEPS[before:] if step[0] == "stored"]


class Scripted(BaseEventTrigger):
    def __init__(self, script, **arguments):
        self.script, self.arguments = script, arguments

    def serialize(self):
        return f"{__name__}.Scripted", {"script": self.script, **self.arguments}

    def run(self):
        return globals()[self.script](self)


def take(message):
    def send():
        WORLD.remove(message)
        STEPS.append(("acknowledged", message))

    acknowledge(send, str(message))


async def consumes(trigger):
    while True:
        if WORLD:
            take(message := WORLD[0])
            if message != "noise":
                await asyncio.sleep(30)
                yield TriggerEvent(message)
                STEPS.append(("resumed", message))
                return
            await asyncio.sleep(20)
        await asyncio.sleep(20)


async def remembers_in_a_local(trigger):
    seen, address, token = set(), f"db://{trigger.arguments['dsn']}", "fetched-just-now"
    while address and token:
        for name in sorted(set(WORLD) - seen):
            seen.add(name)
            yield TriggerEvent(name)
        await asyncio.sleep(20)


async def remembers_on_self(trigger):
    trigger.count = getattr(trigger, "count", 0)
    while True:
        for name in WORLD[trigger.count :]:
            trigger.count += 1
            yield TriggerEvent(name)
        await asyncio.sleep(20)


async def compares_after_sleeping(trigger):
    before = len(WORLD)
    while True:
        await asyncio.sleep(20)
        for name in WORLD[before:]:
            yield TriggerEvent(name)
        before = len(WORLD)


async def remembers_what_json_would_change(trigger):
    offsets, recent, next_token = {0: 0}, deque(maxlen=9), ""
    while (
        # In parentheses, so that the loop's first line holds no code.
        len(recent) == len(next_token) == offsets[0]
    ):
        for name in WORLD[offsets[0] :]:
            offsets[0] += 1
            recent.append(name)
            next_token += name
            yield TriggerEvent(name)
        await asyncio.sleep(20)


async def signs_in_once(trigger):
    client, is_connected, is_first, done, jwt = None, False, True, 0, "fetched-just-now"
    while jwt:
        if not is_connected:
            client, is_connected = iter(WORLD), True
        if not is_first:
            for name in list(client)[done:]:
                done += 1
                yield TriggerEvent(name)
        client, is_first = iter(WORLD), False
        await asyncio.sleep(20)


async def sleeps_within_a_page(trigger):
    cursor = 0
    while True:
        page, cursor = WORLD[cursor:], len(WORLD)
        for name in page:
            await asyncio.sleep(5)
            await asyncio.sleep(5)
            yield TriggerEvent(name)
        await asyncio.sleep(20)


async def goes_round(trigger):
    seen = set()
    while True:
        for name in "abcd":
            if name in WORLD and name not in seen:
                seen.add(name)
                yield TriggerEvent(name)
            await asyncio.sleep(20)


async def hangs_within_a_page(trigger):
    cursor = 0
    while True:
        page, cursor = WORLD[cursor : cursor + 2], cursor + 2
        for name in page:
            if name == "hang":
                await asyncio.Event().wait()
            yield TriggerEvent(name)
        if not page:
            await asyncio.sleep(20)


async def keeps_a_watermark(trigger):
    done = await trigger.asset_state_store.aget("done", 0)
    for name in WORLD[done:]:
        yield TriggerEvent(name)
    await trigger.asset_state_store.aset("done", len(WORLD))


async def beats(trigger):
    while True:
        yield TriggerEvent("beat")
        await asyncio.sleep(600)


async def waits(trigger):
    await asyncio.sleep(0.01)
    yield TriggerEvent("woke")
    await asyncio.sleep(59.999)


async def counts(trigger):
    WORLD.append(1)
    yield TriggerEvent(len(WORLD))


async def listens(trigger):
    take("half a batch")
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        yield TriggerEvent("cancelled")


def test_a_message_is_stored_then_acknowledged_and_only_then_does_the_trigger_go_on():
    WORLD.extend(["a", "noise", "b"])
    watch = Watch(Scripted("consumes"))
    watch.turn()
    assert [
        *(("stored", 0, "a"), ("acknowledged", "a"), ("resumed", "a"), ("acknowledged", "noise")),
        *(("stored", 0, "b"), ("acknowledged", "b"), ("resumed", "b")),
    ] == STEPS
    assert (watch.report.events, watch.report.rest_seconds, watch.report.has_more) == (2, 20, False)


def test_nothing_is_acknowledged_if_the_event_cannot_be_stored(tmp_path):
    (flag := tmp_path / "flag").touch()
    watch = Watch(FileDeleteTrigger(str(flag)))
    watch.services.refuses = True
    with pytest.raises(OSError, match="away"):
        watch.turn()
    assert flag.exists()
    watch.services.refuses = False
    assert (watch.turn(), flag.exists(), watch.turn()) == ([True], False, [])


def test_a_turn_that_is_cut_off_acknowledges_nothing_and_stores_no_farewell(monkeypatch):
    monkeypatch.setattr(turns, "LOOK_SECONDS", 0.001)
    monkeypatch.setattr(turns, "LISTENING_SECONDS", 0.005)
    watch = Watch(Scripted("listens"))
    watch.turn()
    assert (STEPS, watch.report.memory.cut_offs, watch.report.has_more) == ([], 1, False)


def test_a_backlog_that_outlasts_a_turn_goes_on_in_the_next_at_once():
    WORLD.extend("abc")
    watch = Watch(Scripted("consumes"), seconds=0)
    assert (watch.turn(), pause_after(watch.report, 60, 0), watch.turn()) == (["a"], 0, ["b"])


@pytest.mark.parametrize(
    "script",
    [
        *("remembers_in_a_local", "remembers_on_self", "compares_after_sleeping", "keeps_a_watermark"),
        *("remembers_what_json_would_change", "signs_in_once", "sleeps_within_a_page", "goes_round"),
    ],
)
def test_a_trigger_keeps_its_place_between_turns_and_no_secret_is_kept(script):
    watch, fired = Watch(Scripted(script, dsn="no-telling")), []
    for new in ("", "ab", "", "c", "d", ""):
        WORLD.extend(new)
        fired.append("".join(watch.turn()))
        assert not any(secret in watch.report.to_json() for secret in ("no-telling", "fetched-just-now"))
    assert fired == ["", "ab", "", "c", "d", ""]


def test_a_turn_that_is_cut_off_within_a_page_fetches_that_page_again(monkeypatch):
    monkeypatch.setattr(turns, "LOOK_SECONDS", 0.001)
    monkeypatch.setattr(turns, "LISTENING_SECONDS", 0.05)
    WORLD.extend(["a", "b", "c", "hang"])
    watch, tracing = Watch(Scripted("hangs_within_a_page")), sys.gettrace()
    assert watch.turn() == ["a", "b", "c"]
    WORLD[3] = "d"
    assert (watch.turn(), sys.gettrace()) == (["c", "d"], tracing)


def test_a_trigger_that_fires_whenever_it_runs_is_paced():
    beating, counting = Watch(Scripted("beats")), Watch(Scripted("counts"))
    assert ([beating.turn(), beating.turn()], pause_after(beating.report, 60, 0)) == ([["beat"]] * 2, 600)
    assert len(counting.turn()) == pause_after(counting.report, 60, 0) == turns.QUICK_RUNS


def test_pauses_are_short_after_an_event_and_long_after_failures():
    assert [pause_after(TurnReport(), 60, quiet) for quiet in (0, 20, 999, None)] == [5, 20, 60, 60]
    assert [back_off_after(failures) for failures in (1, 2, 7, 8, 10**6)] == [10, 20, 640, 900, 900]


def test_one_that_stays_waits_out_its_sleeps_and_is_back_at_once(monkeypatch):
    monkeypatch.setattr(turns, "SHORT_SLEEP_SECONDS", 0)
    assert Watch(Scripted("waits")).turn() == []
    watch = Watch(Scripted("waits"), stays=True)
    assert (watch.turn(), pause_after(watch.report, 0, None)) == (["woke"], 0)


class Producer(SharedStreamProducer):
    async def open_stream(self):
        STEPS.append(("opened",))
        while True:
            for message in list(WORLD):
                yield message, message
            await asyncio.sleep(20)

    async def advance(self, batch):
        for message, outcome in batch:
            WORLD.remove(message)
            STEPS.append(("advanced", message, outcome.acked, outcome.rejected, outcome.is_clean))

    async def aclose(self):
        STEPS.append(("closed",))


class Shared(Scripted):
    def serialize(self):
        return f"{__name__}.Shared", {"script": self.script}

    def shared_stream_key(self):
        return ("topic",)

    @classmethod
    def create_shared_stream_producer(cls, kwargs):
        return Producer()

    async def filter_shared_stream(self, shared_stream):
        async for message in shared_stream:
            if message == "bad":
                reject_shared_stream_event()
            elif message == "fatal":
                raise ValueError("The filter broke.")
            elif self.script in message:
                yield TriggerEvent(message)
                return


def test_triggers_share_one_stream_whose_broker_hears_once_each_has_stored_its_event():
    WORLD.extend(["xy", "bad", "y"])
    watch = Watch(Shared("x"), Shared("y"))
    watch.turn()
    assert [
        *(("opened",), ("stored", 0, "xy"), ("stored", 1, "xy"), ("advanced", "xy", 2, 0, True)),
        *(("advanced", "bad", 0, 2, False), ("stored", 1, "y"), ("advanced", "y", 2, 0, True), ("closed",)),
    ] == STEPS
    WORLD.append("fatal")
    with pytest.raises(ValueError, match="broke"):
        watch.turn()
    assert (WORLD, STEPS[-1]) == (["fatal"], ("closed",))


def test_triggers_share_one_listing_of_a_directory(tmp_path):
    (tmp_path / "b").touch()
    watch = Watch(*(DirectoryFileDeleteTrigger(directory=str(tmp_path), filename=name) for name in "ab"))
    assert (watch.turn(), STEPS[0][1], list(tmp_path.iterdir())) == (
        [{"filepath": str(tmp_path / "b")}],
        1,
        [],
    )
    # So it needs no cryptography.
    assert watch.report.memory.variables == {}


def form_with(*watchers):
    with DAG("d", schedule=[Asset("a", watchers=list(watchers))]) as dag:
        EmptyOperator(task_id="t")
    return serialize_dag(dag)


def test_a_form_tells_triggers_apart_by_their_arguments_and_holds_none_of_them():
    with warnings.catch_warnings(action="error"):
        form = form_with(
            AssetWatcher("a", Scripted("s", password="no-telling", names={"x", "y"}, more={"k": 1, "l": 2})),
            AssetWatcher("b", Scripted("s", more={"l": 2, "k": 1}, names={"y", "x"}, password="no-telling")),
            AssetWatcher("c", Scripted("s", password="another"), interval=0),
            *(AssetWatcher(name, Shared(name)) for name in "xy"),
        )
    a, b, c, x, y = form.trigger_watchers
    assert (a.id == b.id != c.id, x.id == y.id, x.identity != y.identity) == (True, True, True)
    assert ((a.interval, c.interval), "no-telling" in form.to_json()) == ((60, 0), False)
    routes = [Route("heavy", dag="*"), Route("streams", operator="Shared")]
    assert [each.queue for each in routed(form, routes).trigger_watchers] == ["default"] * 3 + ["streams"] * 2
    assert "trigger_watchers" not in json.loads(form_with().to_json())


def test_a_partitioned_dag_is_told_that_a_watcher_gives_it_no_key():
    asset = Asset("a", watchers=[AssetWatcher("w", Scripted("s"))])
    with DAG("d", schedule=PartitionedAssetTimetable(asset)) as dag:
        EmptyOperator(task_id="t")
    with pytest.warns(
        IgnoredArgumentWarning, match="'w' of the asset 'a' gives events with no partition key"
    ):
        serialize_dag(dag)


def test_a_check_names_cryptography_for_a_trigger_that_may_keep_values():
    for trigger, needed in ((Scripted("s"), ["cryptography"]), (FileDeleteTrigger("f"), [])):
        dag = DAG("d", schedule=[Asset("a", watchers=[AssetWatcher("w", trigger)])])
        assert [need.name for need in needs_of_dag(dag)] == needed


def test_the_option_sets_the_interval_but_for_a_broker_that_keeps_nothing(monkeypatch):
    monkeypatch.setattr(forms.folder, "options", lambda: DagOptions(watcher_interval=300))
    monkeypatch.setattr(forms, "MUST_STAY", [f"{__name__}.Shared"])
    with pytest.warns(IgnoredArgumentWarning, match="'b' of the asset 'a' keeps a worker running"):
        form = form_with(AssetWatcher("a", Scripted("s")), AssetWatcher("b", Shared("s")))
    assert [each.interval for each in form.trigger_watchers] == [300, 0]


@pytest.mark.parametrize(
    ("watchers", "error"),
    [
        (lambda: [AssetWatcher("w", FileTrigger("f"))], "does not inherit BaseEventTrigger"),
        (lambda: [AssetWatcher(None, Scripted("s"))], "name is text"),
        (lambda: [AssetWatcher("w", Scripted("s"), interval=-1)], "interval is -1"),
        (lambda: [Scripted("s")], "has a Scripted among its watchers"),
        (lambda: [AssetWatcher("w", Scripted(each)) for each in "st"], "two watchers called 'w'"),
        (
            lambda: [AssetWatcher("w", Scripted("s", check=print))],
            "'w' of the asset 'a' has a trigger that cannot",
        ),
    ],
)
def test_a_watcher_that_cannot_work_is_refused(watchers, error):
    with pytest.raises(DefinitionError, match=error):
        form_with(*watchers())
