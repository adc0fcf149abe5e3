"""`[security]`, and what every stack has unasked."""

import json
from pathlib import Path

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from stillair.deploy.cloudformation import logical_id, parse
from stillair.deploy.resources.people import peoples_policies
from stillair.deploy.resources.permissions import compacted, listed
from stillair.deploy.resources.security import use_key
from stillair.launcher import placement
from tests.deploy.templates import (
    EVERYTHING,
    HEAD,
    KEY,
    LONG,
    as_deployed,
    settings_of,
    template_of,
    transformed,
)

FORMER_KEY = "arn:aws:kms:eu-west-1:111111111111:key/former"
BOUNDARY = "arn:aws:iam::111111111111:policy/Boundary"


def made_for(text, stack):
    document = transformed(parse(template_of(text)))
    return as_deployed(document["Resources"], document["Conditions"], stack)


@pytest.fixture(scope="module")
def live():
    return made_for(EVERYTHING, "live")


@pytest.fixture(scope="module")
def plain():
    return made_for(HEAD + LONG, "acme-dev")


def of_type(resources, kind):
    found = {
        key: each.get("Properties", {}) for key, each in resources.items() if each["Type"] == f"AWS::{kind}"
    }
    assert found
    return found


def statements_of(properties):
    return [
        each
        for policy in properties.get("Policies", [properties])
        for each in policy["PolicyDocument"]["Statement"]
    ]


def test_every_role_has_the_boundary_and_the_path_even_in_an_environment_with_settings_of_its_own(live):
    roles = of_type(live, "IAM::Role").values()
    assert {(each["PermissionsBoundary"], each["Path"]) for each in roles} == {(BOUNDARY, "/data/")}
    assert {each["Path"] for each in of_type(live, "IAM::ManagedPolicy").values()} == {"/data/"}


def test_all_that_cloudformation_can_tag_is_tagged(live):
    def tags_of(resource):
        tagging = PROVIDER_SCHEMA_MANAGER.get_resource_schema("eu-west-1", resource["Type"]).schema.get(
            "tagging", {}
        )
        if not tagging.get("taggable"):
            return None
        tags = resource.get("Properties", {}).get(tagging.get("tagProperty", "Tags").rpartition("/")[2], {})
        return tags if isinstance(tags, dict) else {each["Key"]: each["Value"] for each in tags}

    wanted = {"team": "data", "cost centre": "0042", "stage": "live"}
    tagged = {key: tags for key, each in live.items() if (tags := tags_of(each)) is not None}
    assert len(tagged) > 50
    # SAM makes these, and they get the stack's own tags from samconfig.toml.
    triggers = {"AWS::Lambda::EventSourceMapping", "AWS::Events::Rule"}
    assert {
        live[key]["Type"] for key, tags in tagged.items() if not tags.items() >= wanted.items()
    } == triggers
    assert "stillair:bucket" in tagged["EventsQueue"]


def test_fargate_tasks_are_tagged_as_they_start(live, monkeypatch):
    launcher = logical_id("Tasks", "long") + "Launcher"
    for name, value in live[launcher]["Properties"]["Environment"]["Variables"].items():
        monkeypatch.setenv(name, str(value))
    assert {"key": "cost centre", "value": "0042"} in placement()["tags"]
    assert "ecs:TagResource" in str(live[f"{launcher}Role"])


def test_the_key_encrypts_the_tables_queues_bucket_topic_and_logs(live):
    for kind in ("DynamoDB::Table", "SQS::Queue", "S3::Bucket", "SNS::Topic", "Logs::LogGroup"):
        assert all(KEY in str(each) for each in of_type(live, kind).values()), kind
    assert not any(each["SqsManagedSseEnabled"] for each in of_type(live, "SQS::Queue").values())
    assert "TopicKey" not in str(live)


def test_whoever_reaches_encrypted_data_may_use_the_key_and_only_through_those_services(live):
    holders = of_type(live, "IAM::Role") | of_type(live, "IAM::ManagedPolicy") | of_type(live, "IAM::Policy")
    uses = {
        key: [each for each in statements_of(properties) if each["Resource"] == [KEY, FORMER_KEY]]
        for key, properties in holders.items()
        if properties.keys() & {"Policies", "PolicyDocument"}
    }
    assert {key for key, found in uses.items() if not found} == {"SchedulesRole", "ViewerPolicy"}

    def services(key):
        (use,) = uses[key]
        return {
            each["Fn::Sub"].partition(".")[0] for each in use["Condition"]["StringEquals"]["kms:ViaService"]
        }

    worker = logical_id("Tasks", "default") + "Role"
    assert services("ProducerPolicy") == {"sqs"}
    assert services("NotifierRole") == {"dynamodb", "logs", "sns", "sqs"}
    assert services(worker) == services("OperatorPolicy") == {"dynamodb", "logs", "s3", "sqs"}
    # CloudWatch Logs' guide asks these of whoever writes or reads an encrypted log.
    for_logs = {"kms:Decrypt", "kms:DescribeKey", "kms:Encrypt", "kms:GenerateDataKey*", "kms:ReEncrypt*"}
    for key in (worker, "ReaderPolicy", logical_id("Tasks", "long") + "ExecutionRole"):
        assert set(uses[key][0]["Action"]) == for_logs


def test_whoever_restores_a_table_may_let_the_copy_use_the_key():
    assert "kms:CreateGrant" in use_key(KEY, "dynamodb:RestoreTableToPointInTime")["Action"]
    assert "kms:CreateGrant" not in use_key(KEY, "dynamodb:Query")["Action"]


def test_a_compacted_policy_has_the_same_rights():
    def rights(policy):
        return {
            (each["Effect"], action, str(on), str(each.get("Condition")))
            for each in statements_of(policy["Properties"])
            for action in listed(each["Action"])
            for on in listed(each["Resource"])
        }

    policies = peoples_policies(settings_of(HEAD).stages["dev"])
    for policy in policies.values():
        assert rights(compacted(policy)) == rights(policy)
    assert len(str(compacted(policies["OperatorPolicy"]))) < 0.85 * len(str(policies["OperatorPolicy"]))


def test_alarms_and_the_notifier_can_publish_to_the_encrypted_topic(plain):
    key = {"Fn::GetAtt": "TopicKey.Arn"}
    assert plain["Topic"]["Properties"]["KmsMasterKeyId"] == key
    by_principal = {
        str(each["Principal"]): each for each in plain["TopicKey"]["Properties"]["KeyPolicy"]["Statement"]
    }
    publishing = ["kms:Decrypt", "kms:GenerateDataKey*"]
    assert by_principal[str({"Service": "cloudwatch.amazonaws.com"})]["Action"] == publishing
    assert [
        each["Action"]
        for each in statements_of(plain["NotifierRole"]["Properties"])
        if each["Resource"] == key
    ] == [publishing]


def test_the_bucket_keeps_versions_as_long_as_the_tables_and_none_of_the_audit_log_can_be_deleted(plain):
    bucket = plain["Bucket"]["Properties"]
    assert bucket["VersioningConfiguration"] == {"Status": "Enabled"}
    whole = bucket["LifecycleConfiguration"]["Rules"][0]
    assert ("Prefix" in whole, whole["NoncurrentVersionExpiration"]) == (False, {"NoncurrentDays": 35})
    plain_http, deleting, _ = statements_of(plain["BucketPolicy"]["Properties"])
    assert (plain_http["Effect"], plain_http["Condition"]) == (
        "Deny",
        {"Bool": {"aws:SecureTransport": "false"}},
    )
    assert deleting["Action"] == ["s3:DeleteObject", "s3:DeleteObjectVersion"]


def test_a_first_deploy_makes_the_protected_tables_after_all_that_does_not_need_them(plain):
    def waited_for(key, found):
        text = json.dumps(plain[key].get("Properties", {}))
        named = (
            each for each in plain if any(form % each in text for form in ('"%s"', '"%s.', "{%s}", "{%s."))
        )
        given = plain[key].get("DependsOn", [])
        for each in {*named, *([given] if isinstance(given, str) else given)} - found:
            found.add(each)
            waited_for(each, found)
        return found

    before = waited_for("DagsTable", set())
    assert not before & of_type(plain, "DynamoDB::Table").keys()
    for kind in ("Lambda::Function", "IAM::Role", "SQS::Queue", "Logs::LogGroup", "EC2::VPC", "ECS::Cluster"):
        assert of_type(plain, kind).keys() - before <= {"Scheduler", "SchedulesRole"}
    assert of_type(plain, "DynamoDB::Table").keys() <= waited_for("SchedulerTick", set())


def test_lambda_neither_repeats_a_tick_nor_keeps_it(plain):
    (config,) = of_type(plain, "Lambda::EventInvokeConfig").values()
    assert config["FunctionName"] == {"Ref": "Scheduler"}
    assert (config["MaximumRetryAttempts"], config["MaximumEventAgeInSeconds"]) == (0, 60)


def test_nothing_reads_a_parameter_that_the_stack_has_just_made(live):
    assert not [each for each in live.values() if each["Type"].startswith("AWS::SSM")]


def test_the_key_policy_in_the_docs_names_each_service_that_uses_the_key_by_itself():
    page = (Path(__file__).parents[2] / "docs" / "how-to/secure.md").read_text(encoding="utf-8")
    policy = json.loads(page.split("```json")[1].split("```")[0])
    services = str([each["Principal"] for each in policy["Statement"]])
    assert all(f"'{each}." in services for each in ("logs", "cloudwatch", "s3", "sns", "events"))
