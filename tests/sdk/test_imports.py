import ast
import random
import subprocess
import sys
import zipfile
from importlib import import_module
from pathlib import Path

import pytest

import stillair
from stillair import compat
from stillair.compat.modules import MODULES
from stillair.compat.tables import core, providers, sdk, split_rows
from stillair.compat.tables.providers import provider_of
from stillair.sdk import unavailable


@pytest.mark.slow
def test_importing_the_package_loads_no_sdk_and_installs_no_hook():
    script = (
        "import sys, stillair.engine.params, stillair.folders.reports; stillair.resolve_partition_date;"
        "print(list({'stillair.sdk', 'stillair.compat', 'jinja2', 'jsonschema'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_a_lazy_name_that_is_a_module_can_be_the_first_one_used():
    script = "from stillair import macros; print(macros.ds_add('2026-01-31', 1))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "2026-02-01\n"


def test_the_names_are_found_in_an_archive_that_has_only_bytecode(tmp_path):
    package, archive = Path(stillair.__file__).parent, tmp_path / "layer.zip"
    with zipfile.PyZipFile(archive, "w") as layer:
        layer.writepy(package / "__init__.py", "stillair")
        layer.writepy(package / "errors.py", "stillair")
    script = "import sys; sys.path.insert(0, sys.argv[1]); from stillair import errors, __all__ as names;"
    script += "print(errors.__file__, *names)"

    file, *names = subprocess.check_output([sys.executable, "-c", script, archive], text=True).split()

    assert (Path(file), names) == (archive / "stillair" / "errors.pyc", stillair.__all__)


def test_each_lazy_name_is_the_one_that_type_checkers_see():
    tree = ast.parse(Path(stillair.__file__).read_text(encoding="utf-8"))
    imports = [
        node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "stillair" in node.module
    ]
    declared = {alias.name: node.module for node in imports for alias in node.names}

    assert sorted(declared) == sorted(stillair.__all__)
    for name, module in declared.items():
        assert getattr(stillair, name) is getattr(import_module(module), name)


def test_every_module_of_the_table_imports():
    """Those that need a provider package are in tests/migration."""
    compat.install()
    for module, names in MODULES.items():
        if provider_of(module) in (None, "standard", "docker", "common.compat"):
            for name in [name for name, source in names.items() if not source.startswith("airflow.")]:
                exec(f"from {module} import {name}", {})


@pytest.mark.parametrize(
    "statement, message",
    [
        ("import airflow.www.app", "airflow.www.app is not supported. Stillair has no web server"),
        ("from airflow.models import Label", "Import Label from airflow.sdk."),
        ("from airflow.operators.bash import BashOperater", "Did you mean BashOperator?"),
        ("from airflow.hooks.S3_hook import S3Hook", "Add apache-airflow-providers-amazon to"),
        ("import airflow.providers.microsoft.azure.hooks", "Add apache-airflow-providers-microsoft-azure to"),
        ("import airflow.providers.postgres.operators.postgres", "Add apache-airflow-providers-postgres to"),
    ],
)
def test_what_is_missing_is_named(load, statement, message):
    (error,) = load(statement).report.errors

    assert error.line == 2
    assert error.message.startswith("ModuleNotFoundError: ") and message in error.message


def test_an_installed_provider_is_let_through_but_the_standard_one_stays_ours(load, tmp_path):
    providers = tmp_path / "site" / "airflow" / "providers"
    sources = {
        "standard/__init__.py": "raise SystemExit",
        "http/__init__.py": "",
        "http/operators/__init__.py": "",
        "http/operators/http.py": (
            "from airflow.utils.session import create_session\n"
            "try: from airflow.sdk import NotThere as Base\n"
            "except ImportError: from airflow.models import BaseOperator as Base\n"
            "class HttpOperator(Base): ..."
        ),
    }
    for name, source in sources.items():
        (providers / name).parent.mkdir(parents=True, exist_ok=True)
        (providers / name).write_text(source)
    sys.path.append(str(tmp_path / "site"))

    loaded = load("""
        from airflow.providers.http.operators.http import SimpleHttpOperator
        from airflow.providers.standard.operators.bash import BashOperator as Ours
        assert Ours is BashOperator
        with DAG("d", schedule="@daily"):
            SimpleHttpOperator(task_id="a")
    """)

    assert loaded.dags["d"].get_task("a").task_type == "HttpOperator"
    # What the provider imports is neither a sign of Airflow 2 nor a use of its database.
    assert (loaded.report.warnings, unavailable.imported()) == ([], {})
    (error,) = load("import airflow.providers.http.gone").report.errors
    assert "is not in the installed apache-airflow-providers-http" in error.message


@pytest.mark.slow
def test_a_plain_dag_file_loads_nothing_slow_that_it_does_not_use():
    unused = (".clock", ".external", ".trigger_run", "yaml", "asyncio", "jsonschema", "fsspec", "boto3")
    script = (
        "import sys; from stillair import compat; compat.install(); from airflow.sdk import DAG, Asset, task;"
        f"print([name for name in sys.modules if name.endswith({unused})]);"
        "from airflow.macros import yaml; print(yaml.safe_load('a: 1'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n{'a': 1}\n"


def test_the_hook_wins_over_an_installed_airflow(load, tmp_path):
    package = tmp_path / "site" / "airflow"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("DAG = 'theirs'")
    sys.path.insert(0, str(package.parent))
    assert import_module("airflow").DAG == "theirs"

    loaded = load(
        "import airflow\nfrom airflow import sdk\nassert not hasattr(sdk, 'x')\nd = airflow.DAG('d')"
    )

    assert list(loaded.dags) == ["d"]


def test_a_common_name_is_found_in_a_module_that_only_imports_it(load):
    loaded = load("""
        import airflow.sdk
        from airflow.providers.standard.exceptions import AirflowException
        from airflow.sdk.bases.operator import OperatorPartial
        assert AirflowException is airflow.sdk.exceptions.AirflowException
        assert isinstance(airflow.sdk.BaseOperator.partial(task_id="a"), OperatorPartial)
    """)
    assert not loaded.report.errors


def test_a_random_string_does_not_follow_the_seed_that_a_task_has_set():
    compat.install()
    get_random_string = import_module("airflow.utils.strings").get_random_string
    before, drawn = random.getstate(), set()
    for _ in range(2):
        random.setstate(before)
        drawn.add(get_random_string(40))

    assert len(drawn) == 2


def test_each_modules_rows_are_together_and_in_the_table_for_its_package():
    for table in (core, providers, sdk):
        modules = [label.removesuffix("[2]") for label, *_ in split_rows(table.ROWS)]
        homes = {
            {"sdk": sdk, "providers": providers}.get(module.partition(".")[0], core) for module in modules
        }
        # The row `airflow` is the package itself.
        assert modules == sorted(modules, key=lambda module: module.removeprefix("airflow"))
        assert homes == {table}
