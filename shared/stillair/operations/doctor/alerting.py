"""Whether anyone would hear of trouble, and whether there has been any."""

from collections.abc import Iterator
from datetime import timedelta

from stillair import names
from stillair.operations.doctor.findings import Finding, Patient, ok, or_else, problem, warning
from stillair.operations.stack.alerts import latest_messages

MESSAGES_READ = 200
# A channel may have been put right, or removed, with nothing sent since.
REMEMBERED = timedelta(days=1)


def alarms(patient: Patient) -> list[Finding]:
    listing = patient.store.runtime.client("cloudwatch").get_paginator("describe_alarms")
    pages = listing.paginate(AlarmNamePrefix=f"{patient.stack}: ", StateValue="ALARM")
    findings = (
        problem(f"The alarm {each['AlarmName']!r} is on.", each.get("AlarmDescription", ""))
        for each in pages.search("MetricAlarms")
        if each
    )
    return or_else(findings, "None is on.")


def subscribers(patient: Patient) -> Iterator[Finding]:
    if not patient.connection.has_alerts:
        return
    _, partition, _, region, account, _ = patient.depths[names.EVENTS_QUEUE].arn.split(":")
    topic = f"arn:{partition}:sns:{region}:{account}:{names.resource(patient.stack, names.TOPIC)}"
    found = patient.store.runtime.client("sns").list_subscriptions_by_topic(TopicArn=topic)["Subscriptions"]
    if confirmed := sum(each["SubscriptionArn"].startswith("arn:") for each in found):
        yield ok(f"Alarms go to {confirmed}.")
    elif found:
        yield warning("Nobody has confirmed a subscription to the alarms.", "Follow the link in SNS's email.")
    else:
        fix = f"Give emails or phones under [alarms] in stillair.toml and deploy, or subscribe to {topic}."
        yield warning("Nobody is subscribed to the alarms.", fix)


def undelivered(patient: Patient) -> list[Finding]:
    since, seen, findings = patient.store.runtime.now() - REMEMBERED, set(), []
    for message in latest_messages(patient.store, MESSAGES_READ):
        channel = " ".join([message.channel, *message.emails])
        if message.status == "waiting" or channel in seen:
            continue
        seen.add(channel)
        if message.error and message.at and message.at > since:
            fix = f"Fix it, and run `{patient.command('alerts test')}`. `alerts list` shows what was missed."
            findings.append(problem(f"The last alert to {channel} was not delivered. {message.error}", fix))
    return or_else(findings, "No channel is failing.")
