from pathlib import Path

import pytest

from stillair.deploy.reading import parse_settings
from stillair.deploy.resources.stack import stage_resources
from stillair.errors import StillairError
from stillair.secrets.masking import Masker

HEAD = 'name = "acme"\nenvironments.dev = {}\n'


def test_an_environment_replaces_a_table_whole():
    stages = parse_settings(
        HEAD + 'alerts.chat.slack = "chat"\ndeadlines = [{ minutes = 5 }]\n'
        '[environments.prod]\nalerts.topic.on = ["late"]\n'
        'alarms = { emails = ["a@b.example"], wait_minutes = 5 }',
        Path("stillair.toml"),
    ).stages
    dev, prod = (stages[name].alerting.monitoring for name in ("dev", "prod"))
    assert {name: each.on for name, each in dev.channels.items()} == {
        "topic": ["failure", "late"],
        "chat": ["failure", "late"],
    }
    assert ({name: each.on for name, each in prod.channels.items()}, prod.deadlines) == (
        {"topic": ["late"]},
        dev.deadlines,
    )
    resources = {key: each["Properties"] for key, each in stage_resources(stages["prod"]).items()}
    assert resources["Topic"]["Subscription"] == [{"Protocol": "email", "Endpoint": "a@b.example"}]
    assert [
        each["Threshold"] for key, each in resources.items() if key.startswith("AlarmQueueDefaultOld")
    ] == [300]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            'alerts.chat.slack = "https://hooks.slack.com/services/T0/B0/secret"',
            "give the id of a connection",
        ),
        ('alerts.chat = { slack = "a", sentry = "b" }', "give just one of"),
        ('alerts.chat.on = ["late"]', "give just one of"),
        ('alerts.chat = { slack = "a", on = ["failed"] }', "'failure', 'late', 'retry' or 'success'"),
        ('alerts.chat = { slack = "a", dag = "sales" }', "Write dags"),
        ('alerts.mail.email = ["ops@acme.example"]', "Give email_from"),
        ('alerts.task-email.slack = "a"', "Choose another"),
        ('email_from = "a@b.example\\nBcc: c@d.example"', "give an address"),
        ('alarms.phones = ["0171 555"]', "give a number such as"),
        ('deadlines = [{ minutes = 5, at = "7 o\'clock" }]', 'deadlines.at: "7 o\'clock" is not a cron'),
        (
            'deadlines = [{ minutes = 5, at = "@daily", timezone = "CEST" }]',
            "deadlines.timezone: 'CEST' is not",
        ),
        ('deadlines = [{ minutes = 5, timezone = "UTC" }]', "timezone is the zone of `at`"),
        ('deadlines = [{ dags = ["{{resolve:ssm:x}}"], minutes = 5 }]', "give a name"),
        # Under 3,400 bytes, but over Lambda's 4 KB once its quotes are escaped.
        ("deadlines = [{ minutes = 5, dags = [" + '"abc",' * 520 + "] }]", "have room for"),
    ],
)
def test_a_wrong_setting_is_named_with_its_line_and_its_fix(line, words):
    with pytest.raises(StillairError, match=r"^stillair\.toml, line 3: ") as refusal:
        parse_settings(HEAD + line, Path("stillair.toml"))
    assert words in str(refusal.value)
    assert "B0/secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        (
            "404 for https://hooks.slack.com/services/T0/B0/x-Y9.",
            "404 for https://hooks.slack.com/services/***.",
        ),
        (
            "retries exceeded with url: /services/T0/B0/xY9 (Caused",
            "retries exceeded with url: /services/*** (Caused",
        ),
        ("/robot/send?access_token=ab12&timestamp=1", "/robot/send?access_token=***&timestamp=1"),
        (f"https://{'ab' * 16}@o1.ingest.example/2", "https://***@o1.ingest.example/2"),
        ("GET /services/Tax/rates", "GET /services/Tax/rates"),
    ],
)
def test_a_webhooks_secret_is_masked_wherever_it_came_from(text, masked):
    assert Masker().mask(text) == masked
