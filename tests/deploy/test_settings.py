"""`stillair.toml`, and the template that it gives."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from stillair.deploy.cloudformation import logical_id, parse
from stillair.deploy.projects import made_from_settings
from stillair.deploy.reading import read_settings
from stillair.deploy.resources.stack import stage_resources
from stillair.errors import StillairError
from tests.deploy.templates import (
    EVERYTHING,
    FARGATE,
    HEAD,
    KEY,
    LONG,
    ROLE,
    as_deployed,
    settings_of,
    template_of,
)

HOSTED = """[console]
sign_in = "cognito"
domain = "airflow.example.com"
certificate = "arn:aws:acm:eu-west-1:111111111111:certificate/1234abcd-12ab-34cd-56ef-1234567890ab"
"""


def test_one_template_gives_each_stack_its_own_environment():
    document, stages = parse(template_of(EVERYTHING)), settings_of(EVERYTHING).stages

    assert [(each.stack, each.secrets_prefix) for each in stages.values()] == [
        ("acme-dev", "acme-dev"),
        ("acme-test", "acme-test"),
        ("live", "team/prod"),
    ]
    workers = {}
    for stage in stages.values():
        resources = as_deployed(document["Resources"], document["Conditions"], stage.stack)
        assert resources.items() >= stage_resources(stage).items()
        workers[stage.name] = resources[logical_id("Tasks", "default") + "Worker"]["Properties"]
    assert [(each["MemorySize"], "VpcConfig" in each) for each in workers.values()] == [(1024, False)] * 2 + [
        (2048, True)
    ]
    variables = [each["Environment"]["Variables"] for each in workers.values()]
    assert [each.get("ONLY_DEV") for each in variables] == ["${Bucket}: 'y' # é 🙂", None, None]
    assert "'1e3'" in template_of(EVERYTHING)


@pytest.mark.parametrize("in_a_vpc", [{0}, {1}, {1, 2}, set(range(12)), set(range(1, 13))])
def test_only_a_stack_whose_queues_name_no_subnets_gets_a_network(in_a_vpc):
    network = "queues.default = { subnets = ['subnet-0000000a'], security_groups = ['sg-0000000a'] }\n"
    text = "".join(f"[environments.e{n}]\n{network * (n in in_a_vpc)}" for n in range(max(in_a_vpc) + 2))
    document = parse(template_of(f'name = "acme"\n{LONG}{text}'))

    for stack, number in {"another": 0, **{f"acme-e{n}": n for n in range(max(in_a_vpc) + 2)}}.items():
        resources = as_deployed(document["Resources"], document["Conditions"], stack)
        launcher = resources[logical_id("Tasks", "long") + "Launcher"]["Properties"]["Environment"]
        has_own = launcher["Variables"]["STILLAIR_SUBNETS"] == "subnet-0000000a"
        assert (has_own, "Network" not in resources) == (number in in_a_vpc,) * 2


def test_a_queue_for_long_tasks_has_what_its_lambda_queue_has_in_each_environment():
    stages = settings_of(EVERYTHING).stages
    dev, prod = (stages[name].queues["long"] for name in ("dev", "prod"))

    assert (dev.runs_on, dev.requirements, dev.seconds) == ("fargate", "requirements.txt", 86_400)
    assert dev.allow == prod.allow == stages["dev"].queues["default"].allow != []
    assert (dev.subnets, dev.policies, prod.subnets, len(prod.policies)) == ([], [], ["subnet-0000000a"], 1)
    document = parse(template_of(EVERYTHING))
    for stack, line in {"acme-dev": "default:1800:long", "live": "default:600:long"}.items():
        resources = as_deployed(document["Resources"], document["Conditions"], stack)
        for function in ("Scheduler", "Api", logical_id("Tasks", "default") + "Worker"):
            assert (
                resources[function]["Properties"]["Environment"]["Variables"]["STILLAIR_LONG_QUEUES"] == line
            )


def test_an_existing_role_that_both_queues_have_is_given_the_stacks_rights_once():
    resources = stage_resources(settings_of(f"{HEAD}{LONG}[queues.default]\nrole = '{ROLE}'").stages["dev"])
    short, long = (str(resources[logical_id("Tasks", each) + "Policy"]) for each in ("default", "long"))
    assert ("dynamodb:" in short, "dynamodb:" in long, "GetLayerVersion" in long) == (True, False, True)


def test_rights_of_its_own_replace_all_that_a_queue_for_long_tasks_would_take():
    text = f"{HEAD}{LONG}policies = ['arn:aws:iam::aws:policy/P']\n[queues.default]\nrole = '{ROLE}'"
    assert settings_of(text).stages["dev"].queues["long"].role is None


@pytest.mark.parametrize("memory", [128, 512, 1024, 1769, 1770, 3000, 7076, 7077, 10_240])
def test_a_long_task_gets_no_less_memory_or_cpu_than_on_lambda(memory):
    queue = settings_of(f"{HEAD}{LONG}[queues.default]\nmemory = {memory}").stages["dev"].queues["long"]
    assert queue.memory >= memory
    assert memory / 1769 <= queue.vcpus <= max(2 * memory / 1769, 0.25)


def test_fargate_shares_a_lambda_queues_layer_and_gets_other_libraries_in_parts():
    files = made_from_settings(settings_of(EVERYTHING), EVERYTHING)
    resources, recipes = (
        stage_resources(settings_of(EVERYTHING).stages["dev"]),
        files["infra/Makefile"].decode(),
    )

    def layers(queue):
        (container,) = resources[logical_id("Tasks", queue) + "Container"]["Properties"][
            "ContainerDefinitions"
        ]
        return [each["Ref"] for each in container["Command"] if isinstance(each, dict)]

    worker = resources[logical_id("Tasks", "default") + "Worker"]["Properties"]
    assert (layers("long"), layers("far")) == ([worker["Layers"][0]["Ref"]], [])
    assert len({resources[each]["Properties"]["LayerName"]["Fn::Sub"] for each in layers("large")}) == 4
    for number, layer in enumerate(layers("large"), 1):
        assert f"build-{layer}:\n\t$(BUILD) --requirements large.txt --part {number} 4\n" in recipes
    assert recipes.count("docker build") == 3


@pytest.mark.long
def test_cfn_lint_passes_a_template_with_every_setting(tmp_path):
    # cfn-lint takes text like this for a mistake, though CloudFormation leaves it as it is.
    (tmp_path / "template.yaml").write_text(
        template_of(EVERYTHING.replace("${Bucket}", "")), encoding="utf-8"
    )
    lint = subprocess.run(
        [Path(sys.executable).with_name("cfn-lint"), tmp_path / "template.yaml"],
        capture_output=True,
        text=True,
    )
    assert lint.returncode == 0, lint.stdout + lint.stderr


def test_senders_may_only_send_and_a_bucket_only_from_its_own_account():
    dev, _, prod = map(stage_resources, settings_of(EVERYTHING).stages.values())

    def allowed(resources):
        statements = resources["EventsQueuePolicy"]["Properties"]["PolicyDocument"]["Statement"]
        assert {each["Action"] for each in statements} == {"sqs:SendMessage"}
        return [
            (each["Principal"], each.get("Condition", {})) for each in statements if each["Effect"] == "Allow"
        ]

    accounts, *buckets = allowed(dev)
    assert accounts == ({"AWS": ["012345678901"]}, {})
    owners = [condition["StringEquals"]["aws:SourceAccount"] for _, condition in buckets]
    assert owners == [{"Ref": "AWS::AccountId"}, "222222222222"]
    topics = {"ArnEquals": {"aws:SourceArn": ["arn:aws:sns:eu-west-1:111111111111:news"]}}
    rules = {"ArnEquals": {"aws:SourceArn": ["arn:aws:events:eu-west-1:111111111111:rule/uploads"]}}
    assert allowed(prod) == [
        (
            {"AWS": ["222222222222"]},
            {"ArnEquals": {"aws:PrincipalArn": ["arn:aws:iam::222222222222:role/deliver"]}},
        ),
        ({"Service": "sns.amazonaws.com"}, topics),
        ({"Service": "events.amazonaws.com"}, rules),
    ]


def test_an_existing_role_gets_its_rights_before_its_function_is_made():
    resources, queue = stage_resources(settings_of(EVERYTHING).stages["dev"]), logical_id("Tasks", "image")
    assert f"{queue}Role" not in resources
    (policy,) = resources[f"{queue}Worker"]["DependsOn"]
    assert resources[policy]["Properties"]["Roles"] == ["existing"]


@pytest.mark.parametrize(("memory", "vcpus"), [(1024, 0.25), (4096, 1), (16384, 4), (30720, 4), (32768, 8)])
def test_fargate_takes_a_size_that_exists(memory, vcpus):
    assert settings_of(f"{HEAD}{FARGATE}memory = {memory}").queues["far"].vcpus == vcpus


def test_an_image_with_no_tag_has_one_for_each_stack_and_queue_and_memory_follows_cpu():
    text = f"{HEAD}[environments.prod]\n{FARGATE.replace(':1', '')}cpu = 2"
    queues = [stage.queues["far"] for stage in settings_of(text).stages.values()]
    assert [(each.image_uri.partition(":")[2], each.memory) for each in queues] == [
        ("acme-dev-far", 4096),
        ("acme-prod-far", 4096),
    ]


def test_the_example_in_the_docs_is_valid():
    example = (
        (Path(__file__).parents[2] / "docs" / "reference/settings.md")
        .read_text()
        .split("```")[1]
        .removeprefix("toml")
    )
    assert settings_of(example).stages["prod"].queues["default"].concurrency == 50


def test_the_apis_variables_fit_lambda_with_the_most_routes_that_it_is_told():
    head = f"name = 'a'\n[environments.dev]\nstack = '{'s' * 36}'\nsecrets_prefix = '{'p' * 100}'\n"
    head += "".join(f"[queues.{n * 29}]\n[queues.{n * 28}]\nlong_tasks_of = '{n * 29}'\n" for n in "abcd")
    route = "[[routes]]\nqueue = 'default'\ndag = 'a'\ntask = 'b'\ntag = 'c'\n"
    stages = (settings_of(head + route * count).stages["dev"] for count in range(70, 0, -1))
    api = stage_resources(next(each for each in stages if each.routes_for_api))["Api"]
    of_every_function = {
        "STILLAIR_STACK": "s" * 36,
        "STILLAIR_BUCKET": "b" * 63,
        "STILLAIR_QUEUE_URL_PREFIX": "u" * 60,
    }
    own = api["Properties"]["Environment"]["Variables"]
    variables = of_every_function | {name: "9999" if "DAYS" in name else own[name] for name in own}

    assert 3_900 < len(json.dumps(variables, separators=(",", ":"))) <= 4_096


def test_similar_names_do_not_collide():
    ids = {logical_id("Tasks", name) for name in ["a-b", "a_b", "ab", "aB", "AB", "a--b", "-", "_"]}
    assert len(ids) == 8 and all(each.isalnum() for each in ids)


def test_a_byte_order_mark_and_crlf_change_nothing_and_another_encoding_is_named(tmp_path):
    path = tmp_path / "stillair.toml"
    path.write_bytes(EVERYTHING.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_settings(path) == settings_of(EVERYTHING)
    path.write_bytes(EVERYTHING.encode("utf-16"))
    with pytest.raises(StillairError, match="Save it as UTF-8"):
        read_settings(path)
    path.write_text("#" * 40_000)
    with pytest.raises(StillairError, match="over 32 KB"):
        read_settings(path)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("[queues.a\n", 3, "not valid TOML"),
        ("[queues.a]\nmemroy = 1", 4, "Write memory"),
        ("[queues.a]\n\n# why\nmemory = '1024'", 6, "without quotes"),
        ("[queues.a]\nconcurrency = 1", 4, "use a pool"),
        ("[queues.a]\ntimeout = 3600", 4, 'runs_on = "fargate"'),
        ("[queues.a]\nspot = true", 4, "no effect on lambda"),
        ("[queues.a]\nruns_on = 'ecs'", 4, "'fargate'"),
        ("[queues.a]\nrequirements = '../r.txt'", 4, "inside the project"),
        ("[queues.a]\nrequirements = 'r; rm x'", 4, "inside the project"),
        ("[queues.a]\nsubnets = [\n'subnet-00000001',\n]", 4, "both subnets and security_groups"),
        ("[queues.'a.b']", 3, "1 to 32 letters"),
        ("[[queues]]\nname = 'a'", 3, "[queues.NAME]"),
        ("[queues.a]\nruns_on = 'fargate'\ndockerfile = 'D'", 5, "give image_uri"),
        ("[queues.a]\nlong_tasks_of = 'nope'", 4, "no [queues.nope]"),
        ("[queues.a]\nlong_tasks_of = 'a'", 4, "on Fargate itself"),
        (FARGATE + "[queues.a]\nlong_tasks_of = 'far'", 7, "on Fargate itself"),
        (LONG + "[queues.default]\nruns_on = 'fargate'", 4, "or delete [queues.long]"),
        (LONG + "timeout = 1800", 5, "over the 1800 s"),
        (LONG + "[environments.dev.queues.long]\ntimeout = 600", 6, "would gain no time"),
        (LONG + "runs_on = 'lambda'", 5, "long tasks run on Fargate"),
        (LONG + LONG.replace("long]", "b]"), 6, "Keep one of the two"),
        (LONG + "[queues.default]\nruns_on = 'lambda-image'", 4, "Give image_uri"),
        (LONG + "[queues.default]\nmemory = 100000", 6, "at most 10240"),
        (LONG + f"role = '{ROLE}'\ncontainer_role = '{ROLE}'", 6, "can write the stack's tables"),
        (f"[queues.default]\ncontainer_role = '{ROLE}'", 4, "no effect on lambda"),
        (
            "".join(f"[queues.{n * 30}]\n[queues.{n * 31}]\nlong_tasks_of = '{n * 30}'\n" for n in "abcd"),
            14,
            "too many queues for long tasks",
        ),
        (FARGATE + "memory = 1500", 6, "a multiple of 1024"),
        (FARGATE + "cpu = 4\nmemory = 1024", 7, "from 8192 to 30720"),
        (FARGATE.replace("registry.example", "acme"), 5, "HOST/NAME"),
        (FARGATE + "cpu = 3", 6, "0.25, 0.5, 1"),
        ("[environments.dev.queues.nope]\nmemory = 256", 3, "no [queues.nope]"),
        ("[environments.dev.queues.default]\nmemory = 20000", 4, "at most 10240"),
        ("[environments.dev.queues.default]\nruns_on = 'fargate'", 4, "does not belong"),
        (
            "[environments.b.queues.default]\nrole = 'arn:aws:iam::111111111111:role/r'",
            4,
            "every environment",
        ),
        ("[environments.b]\nstack = 'acme-dev'", 4, "of its own"),
        ("[environments.b]\n[queues.a]\nrole = 'arn:aws:iam::111111111111:role/r'", 5, "both stacks' data"),
        (FARGATE + FARGATE.replace("far]", "b]") + "requirements = 'r.txt'", 8, "would overwrite"),
        ("variables = { 'Aé' = 'x' }", 3, "letters, digits"),
        ("variables = { AWS_PROFILE = 'x' }", 3, "Choose another name"),
        (f"[senders]\nbuckets = {['abc'] * 13}", 4, "at most 12"),
        ("[environments.default]", 3, "Choose another"),
        ("secrets_prefix = 'aws/x'", 3, "do not start with aws"),
        ("variables = { AWS_REGION = 'x' }", 3, "Choose another name"),
        ("variables = { PORT = 80 }", 3, "in quotes"),
        ("variables = { KEY = '{{resolve:ssm:x}}' }", 3, "Keep secrets"),
        (f"variables = {{ LARGE = '{'x' * 4000}' }}", 3, "room for"),
        ("variables = { QUOTED = '" + '"' * 2000 + "' }", 3, "room for"),
        (
            "[[routes]]\nqueue = 'default'\ndag = 'a'\n[[routes]]\nqueue = 'nope'\ndag = 'a'",
            7,
            "no [queues.nope]",
        ),
        ("[[routes]]\nqueue = 'default'", 3, "say which tasks"),
        ("[senders]\nrules = ['uploads']", 4, "a rule's ARN"),
        ("[senders]\naccounts = ['*']", 4, "12 digits"),
        ("[senders]\nroles = ['deliver']", 4, "a role's ARN"),
        ("[security]\nkms_key = 'alias/data'", 4, "not an alias's"),
        (f"region = 'us-east-1'\n[security]\nkms_key = '{KEY}'", 5, "the key is in eu-west-1"),
        (f"region = 'us-east-1'\nsecurity.kms_key = '{KEY}'", 4, "the key is in eu-west-1"),
        ("security.tags = { a = 'b' }\n[environments.prod]", 3, "give the tag a to every environment"),
        (f"[environments.prod]\n{HOSTED}", 6, "a domain leads to one stack"),
        ("security.tags = { Team = 'a' }\n[security]\ntags = { team = 'b' }", 3, "Team and team for one tag"),
        (
            "security.tags = { a = 'b' }\n[security.tags]\n" + "".join(f"t{n} = 'v'\n" for n in range(30)),
            3,
            "would have 31 tags",
        ),
        ("[security]\nrole_path = 'data'", 4, "starts and ends with /"),
        ("[security]\npermissions_boundary = 'Boundary'", 4, "a policy's ARN"),
        ("[security]\ntags = { 'aws:x' = 'y' }", 4, "do not start with aws:"),
        ("[security]\ntags = { team = '${Bucket}' }", 4, "letters, digits"),
        ("[queues.a]\nonly_connections = ['*_prod']", 4, "may end in *"),
        (
            f"[queues.a]\nrole = '{ROLE}'\n[queues.b]\nonly_variables = []\nrole = '{ROLE}'",
            7,
            "Give each its own",
        ),
    ],
)
def test_a_wrong_setting_is_refused_with_its_line_and_the_fix(text, line, words):
    with pytest.raises(StillairError) as raised:
        settings_of(HEAD + text)
    assert f"line {line}" in str(raised.value)
    assert words in str(raised.value)
