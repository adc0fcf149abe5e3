"""Other people's packages on Stillair's names. tests/migration has the real ones."""

import os
import signal
import sys
import textwrap
import time

import pytest

from stillair.compat.support import helpers
from stillair.compat.support.timeouts import timeout
from stillair.sdk import unavailable
from stillair.sdk.configuration import conf
from stillair.sdk.connections import secrets
from stillair.sdk.exceptions import AirflowConfigException, AirflowTaskTimeout
from stillair.sdk.loading import folder, providers
from tests.sdk.support import run_all

USES = "The package acme-tools 1.2.3 uses "


@pytest.fixture
def install(tmp_path):
    """Installs a package of these files. With `info` it is a provider."""
    site = tmp_path / "site"
    sys.path.append(str(site))

    def install(name, files, info=None):
        record = f"{name.replace('-', '_')}-1.2.3.dist-info"
        files = files | {f"{record}/METADATA": f"Name: {name}\nVersion: 1.2.3\n"}
        if info is not None:
            files["acme_info.py"] = f"def info(): return {info | {'package-name': name}!r}"
            files[f"{record}/entry_points.txt"] = "[apache_airflow_provider]\nprovider_info = acme_info:info"
        for path, text in (files | {f"{record}/RECORD": "".join(f"{path},,\n" for path in files)}).items():
            (site / path).parent.mkdir(parents=True, exist_ok=True)
            (site / path).write_text(textwrap.dedent(text), encoding="utf-8")
        providers._installed.cache_clear()

    yield install
    providers._installed.cache_clear()


@pytest.mark.parametrize(
    "source, expected",
    [
        ("from airflow.sdk import Gone", f"{USES}airflow.sdk.Gone, which Stillair does not have."),
        ("import airflow.jobs.job", f"{USES}airflow.jobs,"),
        ("from airflow import settings; settings.GONE", f"{USES}airflow.settings.GONE,"),
        ("from airflow.sdk import TaskInstanceState as State; State.GONE", "State.GONE, which Stillair"),
        ("from airflow.sdk import BaseHook\nclass Own(BaseHook): ...\nOwn().gone", f"{USES}BaseHook.gone,"),
        ("import not_required", "The package acme-tools 1.2.3 imports not_required, which is not installed."),
        ("import airflow.providers.mongo", "requirements. (The import is in the package acme-tools 1.2.3.)"),
        (
            "try: from airflow.sdk import Gone\n"
            "except ImportError as error: raise ImportError('Could not') from error",
            f"Could not ({USES}airflow.sdk.Gone,",
        ),
    ],
)
def test_a_name_that_a_package_lacks_is_reported_with_the_package(load, install, source, expected):
    install("acme-tools", {"acme/__init__.py": "from acme import inner", "acme/inner.py": source})

    (error,) = load("import acme").report.errors

    assert expected in error.message and error.message.count("acme-tools 1.2.3") == 1
    assert "airflow.sdk has" not in error.message


def test_at_run_time_too_but_not_for_the_dags_own_mistakes_or_the_packages(load, install, capsys):
    source = """
        def reads(ti): return ti.gone
        def slips(): return "".gone
        def calls(function, ti): return function(ti)
    """
    install("acme-tools", {"acme.py": source})
    loaded = load("""
        import acme
        with DAG("d"):
            task(acme.reads)()
            task(acme.slips)()
            task(lambda ti: acme.calls(lambda ti: ti.gone, ti), task_id="own")()
    """)

    errors = {name: outcome.error for name, outcome in run_all(loaded.dags["d"]).items()}

    assert f"{USES}TaskInstance.gone," in errors["reads"]
    assert f"{USES}TaskInstance.gone," in capsys.readouterr().err
    assert "acme" not in errors["slips"] + errors["own"]


def test_what_a_provider_outside_airflows_folder_imports_says_nothing_of_the_dag(load, install):
    source = "from airflow.utils.session import provide_session; from airflow.decorators import task"
    install("acme-tools", {"acme.py": source}, info={})

    assert not load("import acme").report.errors
    assert (unavailable.imported(), folder.current.signs) == ({}, {})


def test_a_dag_that_sends_metrics_is_told_that_they_go_nowhere(load):
    loaded = load("from airflow.stats import Stats\nwith Stats.timer('t'): Stats.incr('n', tags={})")

    assert not loaded.report.errors
    assert [warning.message[:20] for warning in loaded.report.warnings] == ["Stats has no effect:"]


def test_a_providers_option_has_its_default(install, monkeypatch):
    options = {"size": {"default": "3"}, "path": {"default": None}}
    install("acme-tools", {}, info={"config": {"acme": {"options": options}}})

    assert (conf.getint("acme", "SIZE"), conf.has_option("acme", "size")) == (3, True)
    with pytest.raises(AirflowConfigException, match="AIRFLOW__ACME__PATH"):
        conf.get("acme", "path")
    monkeypatch.setenv("AIRFLOW__ACME__SIZE", "4")
    assert conf.getint("acme", "size") == 4


@pytest.mark.timeout(method="thread")
def test_of_two_timeouts_the_first_to_end_fires_and_the_other_keeps_its_time():
    with timeout(1000, "outer"):
        handler = signal.getsignal(signal.SIGALRM)
        with pytest.raises(AirflowTaskTimeout, match="inner"), timeout(0.05, "inner"), timeout(50, "longer"):
            time.sleep(60)
        assert signal.getsignal(signal.SIGALRM) is handler
        assert signal.getitimer(signal.ITIMER_REAL)[0] > 60


def test_the_helpers_give_what_airflows_do(monkeypatch):
    monkeypatch.setattr(secrets.installed, "reported", {"hunter22"})
    names = ["LocalTaskJob", "aBC", "HTTPServer", "a_B", "x2Y"]
    snakes = ["local_task_job", "a_bc", "h_ttpserver", "a__b", "x2_y"]

    assert list(map(helpers.convert_camel_to_snake, names)) == snakes
    assert list(map(helpers.is_valid_dotpath, ["a.b", "a.", "1a", None])) == [True, False, False, False]
    assert helpers.redact({"token": "abc", "a": ["is hunter22", 1]}) == {"token": "***", "a": ["is ***", 1]}
    assert helpers.redact("x", name="client_secret") == "***"


def test_patch_environ_puts_back_what_was_there(monkeypatch):
    monkeypatch.setenv("KEPT", "old")
    with pytest.raises(KeyError), helpers.patch_environ({"KEPT": "new", "ADDED": "new"}):
        assert (os.environ["KEPT"], os.environ["ADDED"]) == ("new", "new")
        raise KeyError

    assert (os.environ["KEPT"], os.environ.get("ADDED")) == ("old", None)
