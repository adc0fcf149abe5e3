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

# Providers' modules that extend Airflow's own services, by a pattern, and why they are of no use here.
NOT_FOR_DAGS = {
    r"\.executors\.|\.kube_config$|\.template_rendering$": "Executors. A task's queue says where it runs.",
    r"\.auth_manager\.|\.security\.access_view$": "Auth managers. IAM says who may do what.",
    r"\.cli\.|kubernetes\.backcompat$": "Commands of Airflow's command line",
    r"\.log\.": "Log handlers. Workers write the logs.",
    r"\.bundles\b": "DAG bundles. `stillair dags publish` sends the files.",
    r"\.state_store\.": "State store backends. The state is in the stack's table.",
    r"cosmos\.plugin\.airflow": "Web pages",
}
# The other names that are missing here.
MISSING = {
    r"lineage\.(hook\.)?(HookLineage\w*|AssetLineageInfo|NoOpCollector)": "Hooks' lineage is not collected.",
    r"executors\.workloads": "The pod generator reads them only for the Kubernetes executor.",
}
# Examples whose tasks differ.
OTHER_GRAPHS = {
    "system/amazon/aws/example_sagemaker_pipeline.py": "Airflow adds the DAG of a file that it imports from",
}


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


def is_for_dags(module):
    return not any(re.search(pattern, module) for pattern in NOT_FOR_DAGS)


def test_each_name_that_they_use_exists_or_has_its_reason(tmp_path):
    users = on_airflow("provider_imports.py", "names", home=tmp_path)
    (tmp_path / "names.json").write_text(json.dumps(users), encoding="utf-8")

    lacking = found_by("providers", "provider_imports.py", "lacking", "names.json", home=tmp_path)

    for_dags = [name for name, modules in users.items() if any(map(is_for_dags, modules))]
    gaps = sorted(set(for_dags).intersection(lacking))
    print(
        f"They use {len(users)} names, {len(for_dags)} in modules for DAGs. {len(gaps)} of those are missing."
    )
    assert {"airflow.sdk.BaseOperator", "airflow.utils.yaml.safe_load_all"} < set(for_dags)
    assert {name: users[name] for name in gaps if not any(re.search(each, name) for each in MISSING)} == {}
    assert [pattern for pattern in MISSING if not any(re.search(pattern, name) for name in gaps)] == []


def test_their_modules_for_dags_import_with_no_airflow(tmp_path):
    theirs = on_airflow("provider_imports.py", "modules", home=tmp_path)
    ours = found_by("providers", "provider_imports.py", "modules", home=tmp_path)

    importing = [module for module, error in theirs.items() if not error]
    failures = {module: ours[module] for module in importing if ours[module]}

    print(
        f"{len(importing) - len(failures)} of the {len(importing)} modules that import under Airflow do here."
    )
    assert len(importing) > 0.9 * len(theirs) > 500
    assert failures == {}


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
    assert different == {name: [] for name in OTHER_GRAPHS}
