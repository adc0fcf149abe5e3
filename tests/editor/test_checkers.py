"""What mypy and Pyright say, with no settings, where a project's wheel is installed."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest
from uv import find_uv_bin

from stillair.compat.modules import MODULES
from stillair.compat.stubs import stub_files
from stillair.compat.tables.providers import provider_of
from stillair.deploy.wheels import installed_wheel
from stillair.installing.typed import mark_providers

pytestmark = pytest.mark.long

ROOT = Path(__file__).parents[2]
SAMPLES = Path(__file__).with_name("samples")
NODE_MODULES = "requirements/console/node_modules"
PROVIDER = {
    "airflow/providers/amazon/__init__.py": "",
    "airflow/providers/amazon/get_provider_info.py": "",
    "airflow/providers/amazon/aws/__init__.py": "",
    "airflow/providers/amazon/aws/operators/__init__.py": "",
    # The tables have a row for this module too.
    "airflow/providers/amazon/aws/operators/ecs.py": (
        "from airflow.providers.common.compat.sdk import BaseOperator, NotInOurTables\n"
        "class EcsRunTaskOperator(BaseOperator):\n    cluster: str\n"
    ),
}
AIRFLOW = {
    "airflow/__init__.py": "",
    "airflow/py.typed": "",
    "airflow/sdk/__init__.py": "class DAG: real = 1",
}


class Environment:
    """It has the wheel, and borrows Stillair's libraries from the one that runs the tests."""

    def __init__(self, folder):
        venv.create(folder / "venv", symlinks=True)
        self.folder, self.python = folder, folder / "venv/bin/python"
        (self.packages,) = folder.glob("venv/lib/*/site-packages")
        (self.packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
        wheel = installed_wheel()
        self.wheel = folder / Path(wheel.path).name
        self.wheel.write_bytes(wheel.pack())
        self.pip("install", "--no-deps", self.wheel)

    def pip(self, *arguments):
        options = "--quiet", "--offline", "--no-cache", "--python", self.python
        subprocess.run([find_uv_bin(), "pip", *arguments, *options], check=True)

    def install(self, name, files):
        stem = f"{name.replace('-', '_')}-1"
        files = files | {
            f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1",
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true",
        }
        record = f"{stem}.dist-info/RECORD"
        with ZipFile(path := self.folder / f"{stem}-py3-none-any.whl", "w") as wheel:
            for each, text in (files | {record: ",,\n".join([*files, record, ""])}).items():
                wheel.writestr(each, text)
        self.pip("install", path)

    def airflows_files(self):
        found = (each for each in self.packages.glob("airflow/**/*") if each.is_file())
        return {each.relative_to(self.packages).as_posix(): each.read_text() for each in found}

    def objections(self, checker, files):
        """The errors and warnings, by file and line."""
        shutil.rmtree(dags := self.folder / "dags", ignore_errors=True)
        dags.mkdir()
        for name, text in files.items():
            (dags / name).write_text(text)
        return dict(checker(self, dags))


def mypy(environment, dags):
    options = "--python-executable", environment.python, "--cache-dir", environment.folder / "cache"
    # The demo imports boto3, which has no types.
    options += "--check-untyped-defs", "--disable-error-code=import-untyped"
    command = [sys.executable, "-m", "mypy", *options, "."]
    said = subprocess.run(command, cwd=dags, capture_output=True, text=True).stdout
    assert re.search(r"(?m)^(Success|Found .*\(checked)", said), said
    for name, line, message in re.findall(r"(?m)^(\S+):(\d+): error: (.*)", said):
        yield (name, int(line)), message


def pyright(environment, dags):
    subprocess.run(["make", "--silent", f"{NODE_MODULES}/.package-lock.json"], cwd=ROOT, check=True)
    command = [ROOT / NODE_MODULES / ".bin/pyright", "--outputjson", "--pythonpath", environment.python]
    said = json.loads(subprocess.run(command, cwd=dags, capture_output=True).stdout)
    assert said["summary"]["filesAnalyzed"]
    for each in said["generalDiagnostics"]:
        # `a >> b` is a statement in any DAG file.
        if each.get("rule") != "reportUnusedExpression":
            yield (Path(each["file"]).name, each["range"]["start"]["line"] + 1), each["message"]


each_checker = pytest.mark.parametrize("checker", [mypy, pyright])


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return Environment(tmp_path_factory.mktemp("editor"))


def marked_wrong(files):
    return {
        (name, number)
        for name, text in files.items()
        for number, line in enumerate(text.splitlines(), 1)
        if line.endswith("# wrong")
    }


@each_checker
def test_every_mistake_is_found_and_nothing_else(environment, checker):
    files = {
        each.name: each.read_text() for each in (*SAMPLES.glob("*.py"), *ROOT.glob("examples/demo/dags/*.py"))
    }
    files["starter.py"] = (ROOT / "shared/stillair/deploy/starter/example.py.txt").read_text()
    files["every_name.py"] = "".join(
        f"from {module} import {name} as name_{number}_{name}\n"
        for number, (module, names) in enumerate(MODULES.items())
        for name, source in names.items()
        if provider_of(module) in (None, "standard", "docker", "common.compat") and not provider_of(source)
    )

    found = environment.objections(checker, files)

    assert {place: found[place] for place in found.keys() - marked_wrong(files)} == {}
    assert marked_wrong(files) - found.keys() == set()


def test_the_right_samples_load(tmp_path):
    for each in SAMPLES.glob("right*.py"):
        shutil.copy(each, tmp_path)
    script = "from stillair.sdk.loading.dagbag import DagBag; from stillair import compat; compat.install();"
    script += "bag = DagBag('.'); print(bag.import_errors, *sorted(bag.dags))"

    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)

    assert said == "{} classic daily flow hours listening old\n"


@each_checker
def test_a_providers_operators_have_their_own_types_and_ours(environment, checker):
    text = (
        "from airflow.providers.amazon.aws.operators.ecs import EcsRunTaskOperator\n"
        "from airflow.providers.standard.operators.empty import EmptyOperator\n"
        "job = EmptyOperator(task_id='a') >> EcsRunTaskOperator(task_id='b', retries=1)\n"
        "job.cluster.upper(), job.output.map(str)\n"
        "job.cluster.uper()  # wrong\n"
        "job.retries.upper()  # wrong\n"
    )
    environment.install("apache-airflow-providers-amazon", PROVIDER)
    mark_providers([str(environment.packages)])
    try:
        found = environment.objections(checker, {"job.py": text})
    finally:
        environment.pip("uninstall", "apache-airflow-providers-amazon")

    assert found.keys() == marked_wrong({"job.py": text})
    assert environment.airflows_files() == {}


@each_checker
def test_a_real_airflow_keeps_its_files_and_its_types(environment, checker):
    text = "from airflow.sdk import DAG\nDAG.real\nDAG.get_task  # wrong\nimport airflow.contrib  # wrong\n"
    environment.install("apache-airflow", AIRFLOW)
    try:
        environment.pip("uninstall", "stillair")
        assert not list(environment.packages.glob("stillair*"))
        environment.pip("install", "--no-deps", environment.wheel)
        assert environment.airflows_files() == AIRFLOW
        assert environment.objections(checker, {"real.py": text}).keys() == marked_wrong({"real.py": text})
    finally:
        environment.pip("uninstall", "apache-airflow")


def test_python_itself_finds_no_airflow(environment):
    script = "import importlib.util; print(importlib.util.find_spec('airflow'))"
    done = subprocess.run([environment.python, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("None\n", "")


def test_a_wheel_that_is_built_from_a_clone_has_the_same_stubs(tmp_path):
    subprocess.run([find_uv_bin(), "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)

    with ZipFile(*tmp_path.glob("*.whl")) as wheel:
        names = (name for name in wheel.namelist() if name.startswith("stillair-types"))
        assert {name: wheel.read(name) for name in names} == stub_files()
