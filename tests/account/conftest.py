import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from stillair.local.session import LocalSession

SECRET = "Zq3vT9kLm2Xw8RbN5cYh7JdP1sGf6UaE4oWi0KxV"


@dataclass
class Cloud:
    endpoint: str
    notes: Path
    secret = SECRET

    def client(self, service):
        return LocalSession(self.endpoint).client(service)

    def requests(self):
        """Those of the tests' own client are left out."""
        seen = map(json.loads, self.notes.read_text().splitlines())
        return [each for each in seen if not (each["key"] == "stillair-local" and each["what"] in OWN)]


OWN = ("s3:CreateBucket",)


@pytest.fixture(scope="session")
def _cloud(tmp_path_factory):
    """It keeps real time, as AWS does."""
    notes = tmp_path_factory.mktemp("cloud") / "requests"
    command = [sys.executable, Path(__file__).with_name("second_moto.py"), notes]
    variables = os.environ | {"PYTHONPATH": ""}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=variables) as process:
        cloud = Cloud(process.stdout.readline().decode().strip(), notes)
        cloud.client("s3").create_bucket(Bucket="lake")
        yield cloud


@pytest.fixture
def cloud(_cloud, tmp_path, monkeypatch):
    """The user's config file has several profiles, each of which names the second moto."""
    _cloud.notes.write_text("")
    place = f"region = eu-west-2\nendpoint_url = {_cloud.endpoint}\n"
    profiles = {
        "dev": f"{place}aws_access_key_id = DEVKEY\naws_secret_access_key = {SECRET}\n"
        "s3 =\n  addressing_style = path\n",
        "prod": f"{place}aws_access_key_id = PRODKEY\naws_secret_access_key = other\n",
        "role": f"{place}source_profile = dev\nrole_arn = arn:aws:iam::123456789012:role/engineer\n",
        "process": f"{place}credential_process = cat {tmp_path / 'keys.json'}\n",
        "sso": f"{place}sso_start_url = {_cloud.endpoint}/start\nsso_region = eu-west-2\n"
        "sso_account_id = 123456789012\nsso_role_name = engineer\n",
        "keyless": place,
        "nowhere": f"endpoint_url = {_cloud.endpoint}\naws_access_key_id = A\naws_secret_access_key = B\n",
    }
    (tmp_path / "config").write_text("".join(f"[profile {name}]\n{text}" for name, text in profiles.items()))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return _cloud
