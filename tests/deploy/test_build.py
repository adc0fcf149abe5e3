"""`infra/build.py`, with uv left out. `make rehearse` runs it whole."""

import subprocess
import sys
from importlib.metadata import version

import pytest

from infra import build
from tests.rehearsal.tools import PINS


@pytest.fixture
def layer(tmp_path, monkeypatch):
    """Builds with 40 KB of libraries, under a limit that the test gives."""

    def install(libraries, *_):
        (libraries / "bin").mkdir(parents=True)
        (libraries / "bin" / "tool").write_text("#!/somewhere/python3.12\nprint('ran')\n")
        (libraries / "large").mkdir()
        (libraries / "large" / "__init__.py").write_text(f"TEXT = '{'x' * 40_000}'")

    def make(limit):
        monkeypatch.setattr(build, "LAMBDA_BYTES", limit)
        build.main()
        return tmp_path / "layer"

    (tmp_path / "shared" / "stillair").mkdir(parents=True)
    (tmp_path / "shared" / "stillair" / "__init__.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(build, "install", install)
    monkeypatch.setattr(
        sys, "argv", ["build.py", "layer", "--lambda-layer", "arm64", "--requirements", "mine.txt"]
    )
    return make


@pytest.mark.parametrize(("limit", "compiled"), [(100_000, {"large", "stillair"}), (60_000, {"stillair"})])
def test_a_layer_has_as_much_bytecode_as_fits_and_programs_that_run_anywhere(layer, limit, compiled):
    folder = layer(limit)
    assert {each.parent.parent.name for each in folder.rglob("*.pyc")} == compiled
    assert build.size_of(folder) <= limit
    assert subprocess.check_output([folder / "bin" / "tool"], text=True) == "ran\n"


def test_an_oversize_layer_is_refused_with_the_fix(layer):
    with pytest.raises(
        SystemExit, match=r'With mine.txt, .* \(large .*runs_on = "lambda-image" or "fargate"'
    ):
        layer(30_000)


def test_images_get_the_runtime_client_that_is_rehearsed():
    assert build.RUNTIME_CLIENT in (PINS / "lambda-runtime.txt").read_text().splitlines()


def test_the_build_fetches_the_uv_that_is_tested():
    assert f"uv=={version('uv')}" == build.UV
