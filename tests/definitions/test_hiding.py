"""A document's secrets are hidden when it is read back, and all else stays as it was written."""

import json

import pytest

from stillair.yaml_reader.hiding import refuse_masks, without_secrets
from stillair.yaml_reader.nodes import DocumentError
from stillair.yaml_reader.reading import read

WRITTEN = """\
x-shared: &shared {0}  # é 😀
x-token: {1}
secrets_rotation:
  params:
    api_key: {{__type__: Param, default: {2}}}
  tasks:
    refresh_token:
      operator: stillair.BashOperator
      bash_command: psql postgres://jo:{3}@db/shop
      secret_conn_id: vault
      use_proxy: true
      token: "{{{{ var.value.token }}}}"
      env: {{DB_PASSWORD: *shared, HOME: /tmp}}
      environment: [{{name: TOKEN, value: {4}}}, {{name: MODE, value: fast}}]
      data: {5}
      private_key: {6}

      retries: 2
"""
SECRETS = (
    "one",
    "'two''s'",
    "333",
    "four",
    "five",
    """'{"password": "six"}'""",
    "|\n        se\n        ven",
)
HIDDEN = (*['"***"'] * 3, "***", '"***"', json.dumps('{"password": "***"}'), '"***"')


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml(encoding):
    content = WRITTEN.format(*SECRETS).replace("\n", "\r\n").encode(encoding)
    assert without_secrets("d.yaml", content) == WRITTEN.format(*HIDDEN)


def test_json_keeps_its_layout():
    text = '{"d":\n {"😀": 1,  "tasks": {"get_token": {"password": %s, "retries": 2}}}}'
    assert without_secrets("d.json", (text % '"a\\"b"').encode()) == text % '"***"'


@pytest.mark.parametrize(
    ("value", "is_refused"),
    [
        ('password: "***"', True),
        ("uri: postgres://jo:***@db", True),
        ("""data: '{"token": "***"}'""", True),
        ("hook: https://hooks.slack.com/services/***", True),
        ('banner: "***"', False),
        ("command: echo *** postgres://jo:real@db", False),
    ],
)
def test_a_mask_that_comes_back(value, is_refused):
    document = read("d.yaml", f"d:\n  {value}".encode())
    if is_refused:
        with pytest.raises(DocumentError, match="where the API hid a secret"):
            refuse_masks(document)
    else:
        assert refuse_masks(document) is None
