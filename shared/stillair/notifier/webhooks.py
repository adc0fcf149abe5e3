"""Slack, DingTalk and Sentry."""

import base64
import hmac
from functools import partial
from html import escape
from urllib.parse import urlencode

from stillair.documents import digest
from stillair.limits import shorten
from stillair.notifier.posting import JSON, Receiver, UndeliveredError, as_json, split
from stillair.notifier.wording import Wording, headline
from stillair.printable import plain
from stillair.records.alerts import Alert
from stillair.secrets.masking import json_inside

SLACK_TEXT_CHARACTERS = 3_000
# It refuses a body of over 20,000 bytes.
DINGTALK_TEXT_BYTES = 16_000
SENTRY_TAG_CHARACTERS = 200
SENTRY_LEVELS = {"failure": "error", "late": "warning", "retry": "warning", "success": "info"}


class Webhook(Receiver):
    """The connection's password is the whole address or, as in Airflow, the token that ends it."""

    def to_slack(self, wording: Wording) -> None:
        blocks = [_slack_section([wording.subject])]
        for alert in wording.in_full:
            link = {"type": "mrkdwn", "text": f"<{escape(alert.log_url, quote=False)}|Log>", "verbatim": True}
            blocks += [_slack_section(wording.lines(alert)), {"type": "context", "elements": [link]}]
        blocks += [_slack_section(wording.rest)] if wording.rest else []
        message = {"text": escape(wording.subject, quote=False), "mrkdwn": False, "blocks": blocks}
        url = self._address("hooks.slack.com/services", f"/{self.password.lstrip('/')}")
        self.post(url, as_json(message | {"unfurl_links": False, "unfurl_media": False}), JSON)

    def to_dingtalk(self, wording: Wording) -> None:
        url = self._address("oapi.dingtalk.com", f"/robot/send?{urlencode({'access_token': self.password})}")
        if secret := self.connection.get_extra_dejson().get("secret"):
            timestamp = int(self.runtime.now().timestamp() * 1000)
            signature = hmac.digest(str(secret).encode(), f"{timestamp}\n{secret}".encode(), "sha256")
            url += "&" + urlencode({"timestamp": timestamp, "sign": base64.b64encode(signature)})
        content = wording.text.encode()[:DINGTALK_TEXT_BYTES].decode(errors="ignore")
        reply = self.post(url, as_json({"msgtype": "text", "text": {"content": content}}), JSON)
        answer = json_inside(reply)
        if not isinstance(answer, dict) or answer.get("errcode") != 0:
            raise UndeliveredError(f"DingTalk refused it: {self.quoted(reply)}")

    def to_sentry(self, wording: Wording) -> None:
        dsn = split(self.password)
        folder, _, project = dsn.path.rpartition("/")
        if not (dsn.username and project):
            raise UndeliveredError("Its connection's password is no DSN. Give https://KEY@HOST/PROJECT.")
        url = f"{dsn.scheme}://{dsn.netloc.rpartition('@')[2]}{folder}/api/{project}/envelope/"
        headers = {
            "Content-Type": "application/x-sentry-envelope",
            "X-Sentry-Auth": f"Sentry sentry_version=7, sentry_client=stillair/1, sentry_key={dsn.username}",
        }
        envelopes = (_sentry_envelope(wording, alert) for alert in wording.dispatch.alerts)
        self.runtime.parallel([partial(self.post, url, envelope, headers) for envelope in envelopes])

    def _address(self, usual_host: str, ending: str) -> str:
        if not self.password:
            raise UndeliveredError("Its connection has no password. Put the webhook's address there.")
        return self.password if "://" in self.password else self.base_url(usual_host) + ending


def _slack_section(lines: list[str]) -> dict[str, object]:
    text = shorten(escape("\n".join(lines), quote=False), SLACK_TEXT_CHARACTERS)
    return {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}


def _sentry_envelope(wording: Wording, alert: Alert) -> bytes:
    """Its id is the same at each try, by which Sentry drops a repeat."""
    event_id = digest(wording.dispatch.id, alert.kind)
    tags = alert.model_dump(include={"occasion", "dag_id", "task_id", "run_id", "partition_key"})
    event = {
        "event_id": event_id,
        "timestamp": alert.at.timestamp(),
        "platform": "other",
        "logger": "stillair",
        "level": SENTRY_LEVELS[alert.occasion],
        "environment": wording.stack,
        "logentry": {"formatted": plain(": ".join(filter(None, (headline(alert), alert.reason))))},
        "fingerprint": [alert.occasion, alert.dag_id, alert.task_id or ""],
        "tags": {name: shorten(plain(value), SENTRY_TAG_CHARACTERS) for name, value in tags.items() if value},
        "extra": {
            "log": alert.log_url,
            "details": wording.lines(alert),
            "left_out": wording.dispatch.left_out,
        },
    }
    payload = as_json(event)
    return b"\n".join(
        [as_json({"event_id": event_id}), as_json({"type": "event", "length": len(payload)}), payload, b""]
    )
