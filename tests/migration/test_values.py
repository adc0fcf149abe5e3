"""Serialized values and storage paths beside Airflow's, and with real libraries and providers."""

import json
import shutil
from pathlib import Path

import pytest

from tests.migration.installs import environment
from tests.migration.offline import offline

HERE = Path(__file__).parent
AMAZONS = "airflow.providers.amazon.aws.secrets"
CONNECTIONS = {f"AIRFLOW_CONN_{name}": f"aws://AKIA{name}:testing@" for name in ("LAKE", "OTHER")}


@pytest.mark.parametrize("install", ["airflow-providers", "airflow2"])
def test_values_and_paths_are_airflows_and_each_reads_the_others(install, tmp_path):
    def probe(install, *arguments):
        printed = offline(
            environment(install) / "python", HERE / "on_airflow/values.py", *arguments, home=tmp_path
        )
        (tmp_path / "last.json").write_text(printed.splitlines()[-1])
        return json.loads(printed.splitlines()[-1])

    probe("providers", "--here")
    theirs = probe(install, "last.json")
    ours = probe("providers", "--here", "last.json")
    back = theirs["back"]

    assert len(back) >= 16 and theirs["read"] == back
    for way in ("read", "back", "pulled"):
        assert {name: ours[way][name] for name in back} == back, way
    assert ours["paths"] == theirs["paths"] or install == "airflow2"


@pytest.fixture
def run(tmp_path):
    """Gives each task's result by its name, and all that was printed under None."""

    def run(file, dag_id, install="providers", settings="", **variables):
        if settings:
            (tmp_path / "stillair.toml").write_text(settings)
        (tmp_path / "dags").mkdir()
        shutil.copy(HERE / "with_values" / file, tmp_path / "dags")
        (tmp_path / "input.json").write_text(json.dumps({"trigger": [{"dag_id": dag_id}]}))
        command = '"$0" -m stillair run dags --input input.json --json 2>printed; true'
        printed = offline("sh", "-c", command, environment(install) / "python", home=tmp_path, **variables)
        log = (tmp_path / "printed").read_text()
        assert printed, log
        (only,) = json.loads(printed)["runs"]
        return {None: log} | {
            task["task_id"]: task["return_value"] if task["state"] == "success" else task["reason"]
            for task in only["tasks"]
        }

    return run


def test_paths_on_s3(run):
    results = run("storage.py", "paths", **CONNECTIONS)

    assert results["use"] == {
        "path": "s3://lake@lake/in/paths.txt",
        "listed": ["deep", "paths.txt"],
        "csv": ["across/in/deep/b.csv", "moved/b.csv"],
        "facts": [8, 8, True, True],
        "signed": [True, True],
        "plain": "one\ntwo\n",
    }, results[None]


@pytest.mark.parametrize("has_backend", [False, True])
def test_libraries_values_are_passed_mapped_over_and_deferred_with(run, has_backend):
    settings = """
        name = "shop"
        [environments.dev]
        [dags.config]
        "core.xcom_backend" = "airflow.providers.common.io.xcom.backend.XComObjectStorageBackend"
        "common.io.xcom_objectstorage_path" = "s3://lake@lake/xcoms"
        "common.io.xcom_objectstorage_threshold" = 300
        "common.io.xcom_objectstorage_compression" = "gzip"
    """
    results = run("storage.py", "libraries", settings=settings * has_backend, **CONNECTIONS)

    assert results["report"] == "[np.int64(3), np.int64(6)] Never", results[None]
    assert results["deferring"] == "3 s3://lake@lake/a"
    if has_backend:
        # The first try's was purged.
        assert results["frames"].startswith("s3://lake@lake/xcoms/libraries/") and results["count"] == 2
    else:
        assert results["frames"] == [f"<DataFrame of {rows} rows, with the columns qty>" for rows in (3, 4)]


def test_tables_come_back_at_their_version_and_their_options_are_not_shown(run, tmp_path):
    results = run("tables.py", "tables", "tables", TABLES=str(tmp_path))

    assert results["read"] == [2, 2, "job"], results[None]
    assert results["make"][1] == {"catalog": "lake", "identifier": ["shop", "orders"]}
    assert "31s" not in str(results["make"])


@pytest.mark.parametrize(
    "backend, start",
    [
        ("secrets_manager.SecretsManagerBackend", ""),
        ("systems_manager.SystemsManagerParameterStoreBackend", "/"),
    ],
)
def test_amazons_secrets_backends(run, backend, start):
    prefixes = {f"{kind}_prefix": f"{start}team/{kind}" for kind in ("connections", "variables")}
    options = {
        "AIRFLOW__SECRETS__BACKEND": f"{AMAZONS}.{backend}",
        "AIRFLOW__SECRETS__BACKEND_KWARGS": json.dumps(prefixes),
    }

    results = run("amazons_secrets.py", "secrets", **options)

    assert results["read"] == ["db", 12, "the stack's", "the default"], results[None]
    assert "*** ***" in results[None] and "a-long-token" not in results[None]
    assert "failed to look up the variable 'api_token'" in results["undecryptable"]
    assert "DecryptionFailure" in results["undecryptable"]
