"""Sending one message through one channel."""

import json

from botocore.exceptions import BotoCoreError, ClientError

from stillair.engine.monitoring import TASK_EMAIL, TOPIC, Channel
from stillair.errors import StillairError
from stillair.limits import shorten
from stillair.notifier.webhooks import Webhook
from stillair.notifier.wording import Wording
from stillair.records.alerts import Dispatch
from stillair.store.stack import Store


def channel_named(store: Store, name: str, emails: list[str]) -> Channel | None:
    if name == TASK_EMAIL:
        return Channel(service="email", to=emails) if store.monitoring.email_from else None
    return store.monitoring.channels.get(name)


def deliver(store: Store, channel: Channel | None, dispatch: Dispatch) -> str | None:
    """Returns why it failed, if it did."""
    if channel is None:
        return "The stack's settings do not have this channel. For a task's email, they need email_from."
    send = {"sns": _publish, "email": _mail}.get(channel.service, _call_webhook)
    try:
        send(store, channel, Wording(store.runtime.settings.stack, dispatch))
    except (StillairError, BotoCoreError, ClientError) as error:
        return shorten(str(error), 500)
    return None


def _publish(store: Store, channel: Channel, wording: Wording) -> None:
    (topic,), settings = channel.to, store.runtime.settings
    store.runtime.client("sns").publish(
        TopicArn=settings.topic if topic == TOPIC else topic,
        Subject=wording.subject,
        MessageStructure="json",
        Message=json.dumps({"default": wording.text, "sms": wording.sms}),
    )


def _mail(store: Store, channel: Channel, wording: Wording) -> None:
    subject, text = ({"Data": each, "Charset": "UTF-8"} for each in (wording.subject, wording.text))
    store.runtime.client("sesv2").send_email(
        FromEmailAddress=store.monitoring.email_from,
        Destination={"ToAddresses": channel.to},
        Content={"Simple": {"Subject": subject, "Body": {"Text": text}}},
    )


def _call_webhook(store: Store, channel: Channel, wording: Wording) -> None:
    webhook = Webhook(store.runtime, *channel.to)
    senders = {"slack": webhook.to_slack, "dingtalk": webhook.to_dingtalk, "sentry": webhook.to_sentry}
    senders[channel.service](wording)
