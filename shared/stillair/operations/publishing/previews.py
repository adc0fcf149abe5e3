"""The first runs that a folder's schedules would make, with no stack."""

import tempfile
from datetime import datetime
from pathlib import Path

from stillair import schedules
from stillair.engine.planning import bounds_of
from stillair.folders import bundles
from stillair.folders.settings import DAGS_NAME
from stillair.operations.publishing.checking import Checked, FoundDag
from stillair.operations.publishing.layout import Layout
from stillair.runtime import Runtime
from stillair.schedules import PlannedRun
from stillair.worker.parsing import parse_files

OWN_CLOCK = "Its timetable is your own code, which reads the real clock whatever --now says."


def next_runs(
    runtime: Runtime, checked: Checked, layout: Layout, now: datetime | None, count: int
) -> dict[str, list[PlannedRun]]:
    """What a user's own timetable raises joins the errors of `checked`."""
    own = [dag for dag in checked.dags if schedules.is_own_timetable(dag.form.timetable)]
    asked = _ask_own(runtime, checked, layout, own, count) if own else {}
    checked.warnings += [dag.problem(OWN_CLOCK) for dag in own if now and not dag.form.catchup]
    at = now or runtime.now()
    return {
        form.dag_id: schedules.upcoming(schedules.from_form(form.timetable), bounds_of(form), at, count)
        if form.timetable and not schedules.is_own_timetable(form.timetable)
        else asked.get(form.dag_id, [])
        for form in (dag.form for dag in checked.dags)
    }


def _ask_own(
    runtime: Runtime, checked: Checked, layout: Layout, dags: list[FoundDag], count: int
) -> dict[str, list[PlannedRun]]:
    with tempfile.TemporaryDirectory(prefix="stillair-preview-") as scratch:
        root, files = Path(scratch, DAGS_NAME), sorted({dag.file for dag in dags})
        bundles.unpack(checked.bundle, root)
        reports = parse_files(runtime, root, files, False, environment=layout.environment, foresees=count)
    # A DAG that does not load has been reported already.
    about = {None, *(dag.form.dag_id for dag in dags)}
    checked.load_errors += [each for report in reports for each in report.errors if each.dag_id in about]
    return {dag.form.dag_id: dag.upcoming for report in reports for dag in report.dags}
