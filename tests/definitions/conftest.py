import textwrap

import pytest

from stillair.sdk.loading.files import load_file
from tests.sdk.conftest import own_process  # noqa: F401


@pytest.fixture
def load(tmp_path):
    def load(source, name="dags.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(source, str)
        path.write_bytes(textwrap.dedent(source).lstrip("\n").encode() if is_text else source)
        return load_file(path, tmp_path)

    return load
