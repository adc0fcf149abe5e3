"""Airflow's listing against ours: a finding for each name, method, attribute, argument, default and base."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks import ROOT
from tests.harness import stillair
from tests.migration.airflow_side import recorded
from tests.migration.surface.dags.describing import OBJECT, REQUIRED, UNSET

DAGS = Path(__file__).parent / "dags"
SAME, MISSING, STAND_IN, DIFFERS = "same", "missing", "stand-in", "differs"
KINDS = ("name", "method", "attribute", "argument", "position", "default", "base")


class Finding(NamedTuple):
    part: str
    kind: str
    label: str
    verdict: str
    detail: str = ""
    # It belongs to something that is itself a gap.
    follows: bool = False

    @property
    def key(self):
        """As the table of gaps names it."""
        version = 2 if self.part.startswith(("Airflow 2", "Airflow 1")) else 3
        return f"{version}:{self.label.replace('airflow.', '')}"

    def __str__(self):
        return f"{self.verdict:8} {self.kind:9} {self.label} {self.detail}".rstrip()


def findings(install, scratch):
    """`install` is "airflow" or "airflow2"."""
    folder = shutil.copytree(DAGS, scratch / "dags", ignore=shutil.ignore_patterns("__pycache__"))
    theirs = recorded(install, "list_surface.py", scratch)
    wanted, output = folder / "wanted.txt", scratch / "here.json"
    wanted.write_text(json.dumps(theirs), encoding="utf-8")
    # In an empty folder, since a sample DagBag loads every file under the current one.
    (empty := scratch / "empty").mkdir()
    variables = os.environ | {"PYTHONPATH": str(ROOT), "AIRFLOW_HOME": str(empty)}
    command = [sys.executable, "-m", "tests.migration.surface.here", wanted, output]
    subprocess.run(command, cwd=empty, env=variables, check=True)
    ours = json.loads(output.read_text(encoding="utf-8")) | _context(folder, 3 if install == "airflow" else 2)
    return [each for label, entry in theirs.items() for each in _of_name(label, entry, ours.get(label))]


def _context(folder, written_for):
    given = folder.parent / "input.json"
    trigger = {"dag_id": "seen_by_a_task", "logical_date": "2026-03-04T00:00:00+00:00"}
    given.write_text(json.dumps({"trigger": [trigger]}), encoding="utf-8")
    done = stillair("run", folder, "--written-for", written_for, "--input", given, "--json")
    assert done.returncode == 0, done.stderr
    (run,) = json.loads(done.stdout)["runs"]
    return run["tasks"][-1]["return_value"]


def _verdict(ours):
    return MISSING if ours is None else STAND_IN if ours.get("cannot_run") else SAME


def _of_name(label, theirs, ours):
    part, verdict, detail = theirs["part"], _verdict(ours), ""
    for key in ("leads_to", "value"):
        if verdict == SAME and theirs.get(key, OBJECT) not in (OBJECT, ours.get(key)):
            verdict, detail = DIFFERS, f"is {theirs[key]} there and {ours.get(key)} here"
    yield Finding(part, "name", label, verdict, detail or theirs.get("leads_to", ""))
    if ours and "leads_to" in ours:
        return
    is_gap = verdict in (MISSING, STAND_IN)
    for each in _of_contents(part, label, theirs, {} if is_gap else ours):
        yield each._replace(verdict=verdict, follows=True) if is_gap else each


def _of_contents(part, label, theirs, ours):
    yield from _of_arguments(part, label, theirs, ours)
    for base in theirs.get("bases", ()):
        yield Finding(part, "base", f"{label}<{base}", SAME if base in ours.get("bases", ()) else MISSING)
    for name, member in theirs.get("members", {}).items():
        own = ours.get("members", {}).get(name)
        kind, verdict = "method" if "arguments" in member else "attribute", _verdict(own)
        yield Finding(part, kind, f"{label}.{name}", verdict)
        for each in _of_arguments(part, f"{label}.{name}", member, own or {}):
            yield each if verdict == SAME else each._replace(verdict=verdict, follows=True)


def _of_arguments(part, label, theirs, ours):
    given = ours.get("arguments", {})
    for name, (default, position) in theirs.get("arguments", {}).items():
        key = f"{label}({name})"
        if not given.get(name):
            yield Finding(part, "argument", key, STAND_IN if name in given else MISSING, f"= {default}")
            continue
        own_default, own_position = given[name]
        yield Finding(part, "argument", key, SAME)
        if position is not None:
            verdict, detail = (
                SAME if position == own_position else DIFFERS,
                f"is {position} there and {own_position} here",
            )
            yield Finding(part, "position", f"{label}(#{name})", verdict, detail)
        if default != REQUIRED:
            # A marker for "not given" stands for a default that is worked out, which the behaviours compare.
            is_same = own_default != REQUIRED and (
                default == own_default or {default, own_default} & {OBJECT, UNSET}
            )
            detail = f"is {default} there and {own_default} here"
            yield Finding(part, "default", f"{label}({name}=)", SAME if is_same else DIFFERS, detail)


def share(found, parts, kind):
    verdicts = [each.verdict for each in found if each.part in parts and each.kind == kind]
    return verdicts.count(SAME) / len(verdicts)


def figures(found):
    counts = Counter((each.part, each.kind, each.verdict) for each in found)
    for part in dict.fromkeys(each.part for each in found):
        for kind in KINDS:
            same, missing, stand_ins, differ = (
                counts[part, kind, verdict] for verdict in (SAME, MISSING, STAND_IN, DIFFERS)
            )
            if total := same + missing + stand_ins + differ:
                yield (
                    f"{part:20} {kind + 's':10} {same:5} of {total:5} ({same / total:4.0%}); "
                    f"{missing} missing, {stand_ins} stand-ins, {differ} differ"
                )
