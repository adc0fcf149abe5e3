"""The real providers, without Airflow: in a layer for each architecture, and by `stillair install`."""

import json
import re
import subprocess
import sys

import pytest

from benchmarks import ROOT
from infra import build
from stillair.installing.files import canonical
from stillair.providers import AIRFLOWS_OWN
from tests.cli.test_layouts import write
from tests.migration.installs import environment
from tests.migration.offline import offline

PROVIDERS = [
    f"apache-airflow-providers-{name}"
    for name in ["amazon", "postgres", "common-sql", "http", "slack", "ssh", "sftp"]
]
PINS = dict(re.findall(r"(.+)==(\S+)", (ROOT / "requirements/migration/providers.txt").read_text()))
QUEUE = '[queues.default]\nrequirements = "requirements.txt"'
# In an ELF header.
MACHINE_CODES = {"arm64": 183, "x86_64": 62}
DAG_FILE = """
from airflow.providers.amazon.aws.operators.s3 import S3ListOperator
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

with DAG("both"):
    S3ListOperator(task_id="list", bucket="lake")
    SQLExecuteQueryOperator(task_id="q", conn_id="db", sql="")
"""


def installed_in(folder):
    return {canonical(path.name.partition("-")[0]) for path in folder.glob("*.dist-info")}


@pytest.mark.parametrize("architecture", MACHINE_CODES)
def test_a_layer_with_the_common_providers_fits_on_lambda(tmp_path, architecture, capsys):
    """`python3.12` must be on PATH, as for `sam build`."""
    write(tmp_path, {"requirements.txt": "\n".join(f"{name}=={PINS[name]}" for name in PROVIDERS)})
    layer = tmp_path / "layer"
    options = ["--lambda-layer", architecture, "--requirements", tmp_path / "requirements.txt"]

    subprocess.run(["python3.12", "infra/build.py", layer, *options], cwd=ROOT, check=True)

    installed = installed_in(layer / "python")
    assert installed >= {*PROVIDERS, "apache-airflow-providers-common-compat", "paramiko", "python-slugify"}
    assert not installed & AIRFLOWS_OWN.keys()
    assert [path.name for path in (layer / "python/airflow").iterdir()] == ["providers"]
    assert {path.read_bytes()[18] for path in layer.rglob("*.so")} == {MACHINE_CODES[architecture]}
    size, bytecode = build.size_of(layer), sum(map(build.size_of, layer.rglob("__pycache__")))
    assert size <= build.LAMBDA_BYTES
    with capsys.disabled():
        print(f"\n{architecture}: {size / build.MB:.0f} MB of 250, {bytecode / build.MB:.0f} of it bytecode")


def test_install_gives_what_a_dag_file_needs_and_no_airflow(tmp_path):
    amazon = PROVIDERS[0]
    requirements = f"apache-airflow[amazon]==2.10.3\n{amazon}=={PINS[amazon]}\n"
    write(tmp_path, {"requirements.txt": requirements, "dags/both.py": DAG_FILE})
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)

    def python(*arguments):
        command = [tmp_path / "venv/bin/python", *arguments]
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=False)

    def packages():
        report = json.loads(python("-m", "stillair", "dags", "check", "dags", "--json").stdout)
        return {need["name"]: need["state"] for need in report["needs"] if need["kind"] == "package"}

    python("-m", "pip", "install", "-c", ROOT / "requirements/dev.txt", ROOT).check_returncode()
    assert packages() == {amazon: "missing", PROVIDERS[2]: "missing"}

    python("-m", "stillair", "install").check_returncode()

    installed = installed_in(next(tmp_path.glob("venv/lib/*/site-packages")))
    assert amazon in installed
    assert not installed & AIRFLOWS_OWN.keys()
    write(
        tmp_path,
        {"stillair.toml": 'name = "shop"\n[environments.dev]\n' + QUEUE},
    )
    assert packages() == {amazon: "present", PROVIDERS[2]: "present"}


@pytest.mark.parametrize("pins", ["providers", "providers-2.10", "cosmos"])
def test_each_provider_by_itself_gets_the_libraries_that_it_imports(pins, tmp_path):
    script = ROOT / "tests/migration/undeclared_imports.py"

    found = json.loads(offline(environment(pins) / "python", script, home=tmp_path))

    # For the modules that also need the Kubernetes or the SSH provider, which bring these.
    others = {"kubernetes", "kubernetes_asyncio", "paramiko"}
    assert {(name, each) for name in found for each in found[name].keys() - others} == set()
