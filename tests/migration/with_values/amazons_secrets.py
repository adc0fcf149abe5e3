"""One of the Amazon provider's secrets backends, with the prefixes `team/...`, on the local stack's moto."""

import json

import boto3
from airflow.configuration import get_custom_secret_backend
from airflow.sdk import DAG, BaseHook, Variable, task
from botocore.awsrequest import AWSResponse

STORED = {
    "variables/api_token": "a-long-token",
    "connections/db": json.dumps({"conn_type": "postgres", "host": "db", "password": "a-password"}),
}


class Body(bytes):
    def stream(self):
        yield bytes(self)


def refuse(request, **unused):
    """As AWS answers when the secret's KMS key may not be used."""
    return AWSResponse(request.url, 400, {}, Body(b'{"__type": "DecryptionFailure", "message": "No key"}'))


with DAG("secrets", description=Variable.get("absent", "the default")) as dag:

    @task
    def store():
        for name, text in STORED.items():
            boto3.client("secretsmanager").create_secret(Name=f"team/{name}", SecretString=text)
            boto3.client("ssm").put_parameter(Name=f"/team/{name}", Value=text, Type="SecureString")

    @task
    def read(host):
        Variable.set("own", "the stack's")
        print(Variable.get("api_token"), BaseHook.get_connection("db").password)
        return [host, len(Variable.get("api_token")), Variable.get("own"), dag.description]

    @task
    def undecryptable():
        get_custom_secret_backend().client.meta.events.register("before-send", refuse)
        return Variable.get("api_token", "the default")

    store() >> [read("{{ conn.db.host }}"), undecryptable()]
