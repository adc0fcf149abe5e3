"""A loopback server whose replies have the shapes of Airflow 2.11's and 3.3's."""

import json
import threading
from base64 import b64encode
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PASSWORD, TOKEN = "hunter2-pw", "hunter2-token"
CREDENTIALS = {"STILLAIR_AIRFLOW_USERNAME": "me", "STILLAIR_AIRFLOW_PASSWORD": PASSWORD}
ACCEPTED = (f"Bearer {TOKEN}", f"Basic {b64encode(f'me:{PASSWORD}'.encode()).decode()}", f"session={TOKEN}")
LONGEST_PAGE = 50


def day(number):
    return datetime(2026, 3, number, tzinfo=UTC)


class StandIn(ThreadingHTTPServer):
    def __init__(self, major):
        super().__init__(("127.0.0.1", 0), Handler)
        self.major, self.url = major, f"http://127.0.0.1:{self.server_port}"
        self.dags, self.runs, self.page = {}, {}, LONGEST_PAGE
        # Asset names, each with its place plus one as its id; and events, oldest first.
        self.assets, self.events = [], []
        # By DAG: the ids of the queued assets; by partition key, the events that have arrived.
        self.queues, self.partitions = defaultdict(set), defaultdict(dict)
        # Sees each request's method and path first, and may give the status and the bytes of its reply.
        self.intercept = lambda method, path: None
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add_dag(self, dag_id, is_paused=False, **details):
        self.dags[dag_id] = {"dag_id": dag_id, "is_paused": is_paused, "catchup": True, **details}
        self.runs[dag_id] = {}

    def add_run(self, dag_id, date, tasks, state="success", run_type="scheduled", xcoms=None, **fields):
        """Of a daily DAG. `tasks` has a state, or a list for a mapped task, by task id."""
        end, began = date + timedelta(days=self.major == 2), date + timedelta(days=1, seconds=1)
        run_id, times = f"{run_type}__{date.isoformat()}", {"start_date": began, "end_date": began}
        instances = [
            {"task_id": task_id, "map_index": index, "state": each, "try_number": int(bool(each))}
            | (times if each else {})
            for task_id, states in tasks.items()
            for index, each in (enumerate(states) if isinstance(states, list) else [(-1, states)])
        ]
        self.runs[dag_id][run_id] = {
            "dag_id": dag_id,
            "dag_run_id": run_id,
            "run_type": run_type,
            "state": state,
            "conf": {},
            "logical_date": date,
            "data_interval_start": date,
            "data_interval_end": end,
            **times,
            "execution_date" if self.major == 2 else "run_after": date,
            "instances": instances,
            "xcoms": xcoms or {},
            **fields,
        }
        return run_id

    def add_event(self, asset, key=None, queued_for=(), taken_by=(), waits_in=(), **fields):
        """`taken_by` and `waits_in` have a DAG's id and a partition key for each run or partition."""
        self.assets += [asset] * (asset not in self.assets)
        asset_id, kind = self.assets.index(asset) + 1, "dataset" if self.major == 2 else "asset"
        event = {
            "id": len(self.events) + 1,
            f"{kind}_id": asset_id,
            **({"dataset_uri": asset} if self.major == 2 else {"uri": asset, "name": asset}),
            "timestamp": day(5) + timedelta(hours=len(self.events) / 10),
            "partition_key": key,
            "created_dagruns": [{"dag_id": dag_id, "partition_key": own} for dag_id, own in taken_by],
            **fields,
        }
        self.events.append(event)
        for dag_id in queued_for:
            self.queues[dag_id].add(asset_id)
        for dag_id, own in waits_in:
            self.partitions[dag_id].setdefault(own, []).append(event)
        return event

    def answer_for_its_pages(self, parts, query):
        match parts:
            case ["partitioned_dag_runs"]:
                waiting = self.partitions[query["dag_id"][0]]
                return {"partitioned_dag_runs": [self._partition(*each) for each in waiting.items()]}
            case ["pending_partitioned_dag_run", dag_id]:
                key = query["partition_key"][0]
                return self._partition(key, self.partitions[dag_id][key])
        return None

    def _partition(self, key, events):
        assets = [
            {
                "asset_id": asset_id,
                "asset_name": name,
                "received_keys": sorted({each["partition_key"] for each in events if each["name"] == name}),
            }
            for asset_id, name in enumerate(self.assets, 1)
        ]
        return {"partition_key": key, "created_at": events[0]["timestamp"], "assets": assets}

    def answer(self, method, parts, query, body):
        match parts:
            case ["dags"]:
                return self._page("dags", [dag for _, dag in sorted(self.dags.items())], query)
            case ["dags", dag_id] | ["dags", dag_id, "details"]:
                self.dags[dag_id].update(body if method == "PATCH" else {})
                return self.dags[dag_id]
            case ["dags", dag_id, "dagRuns"]:
                order, runs = query["order_by"][0], list(self.runs[dag_id].values())
                if order != "id":
                    runs = sorted((r for r in runs if r[order[1:]]), key=lambda r: r[order[1:]], reverse=True)
                runs = [run for run in runs if run["state"] in query.get("state", [run["state"]])]
                return self._page(
                    "dag_runs", [run | {"instances": None, "xcoms": None} for run in runs], query
                )
            case ["dags", dag_id, "dagRuns", run_id, "taskInstances"]:
                return self._page("task_instances", self.runs[dag_id][run_id]["instances"], query)
            case ["dags", dag_id, "dagRuns", run_id, "taskInstances", "~", "xcomEntries"]:
                names = self.runs[dag_id][run_id]["xcoms"]
                entries = [{"task_id": task_id, "map_index": -1, "key": key} for task_id, key in names]
                return self._page("xcom_entries", entries, query)
            case ["dags", dag_id, "dagRuns", run_id, "taskInstances", task_id, "xcomEntries", key]:
                return {"value": self.runs[dag_id][run_id]["xcoms"][task_id, key]}
            case ["dags", dag_id, "dagRuns", run_id] if run_id in self.runs.get(dag_id, ()):
                return self.runs[dag_id][run_id] | {"instances": None, "xcoms": None}
        return self._about_assets(parts, query)

    def _about_assets(self, parts, query):
        match parts, self.major:
            case ["dags", dag_id, "assets", "queuedEvents"], 3:
                return {"queued_events": [{"asset_id": each} for each in self.queues[dag_id]]}
            case ["dags", dag_id, "datasets", "queuedEvent"], 2 if self.queues[dag_id]:
                return {"queued_events": [{"uri": self.assets[each - 1]} for each in self.queues[dag_id]]}
            case ["assets" | "datasets" as kinds, "events"], _:
                name = f"{kinds[:-1]}_id"
                events = [each for each in self.events if query.get(name) in (None, [str(each[name])])]
                return self._page(f"{kinds[:-1]}_events", events[::-1], query)
            case ["assets", asset_id], 3:
                name = self.assets[int(asset_id) - 1]
                return {"id": asset_id, "name": name, "uri": name, "aliases": [{"name": f"any_{name}"}]}
            case ["datasets", uri], 2:
                return {"id": self.assets.index(uri) + 1, "uri": uri}
        return None

    def _page(self, name, entries, query):
        offset, limit = int(query["offset"][0]), min(int(query["limit"][0]), self.page)
        return {name: entries[offset : offset + limit], "total_entries": len(entries)}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        status, content = self.server.intercept(self.command, self.path) or self._reply(body)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Location", f"{self.server.url}/elsewhere")
            self.end_headers()
            self.wfile.write(
                content if isinstance(content, bytes) else json.dumps(content, default=str).encode()
            )

    do_POST = do_PATCH = do_GET

    def _reply(self, body):
        address, major = urlsplit(self.path), self.server.major
        parts = list(map(unquote, address.path.split("/")[1:]))
        if parts == ["auth", "token"] and major == 3:
            return (201, {"access_token": TOKEN}) if body["password"] == PASSWORD else (401, {"input": body})
        if parts[0] == "ui" and major == 3 and self.headers["Authorization"] in ACCEPTED:
            return 200, self.server.answer_for_its_pages(parts[1:], parse_qs(address.query))
        if parts[:2] != ["api", f"v{major - 1}"]:
            return 404, b"<!DOCTYPE html>"
        if parts[2:] == ["version"]:
            return 200, {"version": "2.11.2" if major == 2 else "3.3.2"}
        if (self.headers["Authorization"] or self.headers["Cookie"]) not in ACCEPTED:
            return 403, {"title": "Forbidden"}
        answer = self.server.answer(self.command, parts[2:], parse_qs(address.query), body)
        return (200, answer) if answer else (404, {"title": "Not found"})

    def log_message(self, *_):
        pass
