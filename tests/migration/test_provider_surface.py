"""All that the pinned providers take from Airflow, found from their source, and their example DAGs."""

import json
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from benchmarks import ROOT, SCRATCH
from stillair.documents import digest
from tests.migration.installs import environment
from tests.migration.offline import offline

HERE = Path(__file__).parent
PINS = (ROOT / "requirements" / "migration" / "airflow-providers.txt").read_text(encoding="utf-8")


def found_by(install, script, *arguments, home):
    out = home / f"{install}.json"
    offline(environment(install) / "python", HERE / script, *arguments, out, home=home)
    return json.loads(out.read_text(encoding="utf-8"))


def on_airflow(script, *arguments, home):
    """It is slow, so it is kept for the same pins and script."""
    key = digest(PINS, (HERE / script).read_text(encoding="utf-8"), Path(arguments[0]).name, length=12)
    kept = SCRATCH / f"{Path(script).stem}-{key}.json"
    if not kept.exists():
        found = found_by("airflow-providers", script, *arguments, home=home)
        kept.write_text(json.dumps(found), encoding="utf-8")
    return json.loads(kept.read_text(encoding="utf-8"))


@pytest.fixture
def examples():
    """The providers' source distributions have the examples of Airflow's repository, in tests/system."""
    pins = re.findall(r"^(apache-airflow-providers-(?!standard)\S+)==(\S+)", PINS, re.MULTILINE)
    folder = SCRATCH / f"provider-examples-{digest(repr(pins), length=12)}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=SCRATCH) as scratch:
            pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
            sources = ",".join(name for name, _ in pins)
            subprocess.run([*pip, "--no-binary", sources, *map("==".join, pins)], check=True)
            for archive in Path(scratch).glob("*.tar.gz"):
                with tarfile.open(archive) as files:
                    files.extractall(Path(scratch, "examples"), filter=_only_examples)
            Path(scratch, "examples").rename(folder)
    return folder


def _only_examples(member, place):
    _, is_example, name = member.name.partition("/tests/system/")
    return tarfile.data_filter(member.replace(name=f"system/{name}"), place) if is_example else None


def test_their_examples_load_with_the_tasks_and_edges_that_airflow_finds(examples, tmp_path):
    theirs = on_airflow("provider_examples.py", examples, home=tmp_path)
    ours = found_by("providers", "provider_examples.py", examples, home=tmp_path)

    loading = [name for name, found in theirs.items() if found["graphs"] and not found["errors"]]
    different = {
        name: ours[name]["errors"]
        for name in loading
        if ours[name]["errors"] or ours[name]["graphs"] != theirs[name]["graphs"]
    }

    print(
        f"Of {len(theirs)} files Airflow loads {len(loading)}; {len(loading) - len(different)} are the same."
    )
    assert len(loading) > 0.8 * len(theirs)
    assert different == {}
