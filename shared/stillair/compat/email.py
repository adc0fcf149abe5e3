"""`airflow.utils.email`. It goes by the `email` and `smtp` sections of `conf`, as in Airflow."""

import re
import smtplib
import ssl
from collections.abc import Iterable
from email.message import EmailMessage, Message
from email.utils import formatdate
from pathlib import Path
from typing import Any

from stillair.sdk.authoring.values import as_list
from stillair.sdk.configuration import conf
from stillair.sdk.connections.connections import ConnectionAccessor

Addresses = str | Iterable[str] | None


def get_email_address_list(addresses: Addresses) -> list[str]:
    parts = re.split("[,;]", addresses) if isinstance(addresses, str) else as_list(addresses)
    return [part.strip() for part in parts if part.strip()]


def build_mime_message(
    mail_from: str | None,
    to: Addresses,
    subject: str,
    html_content: str,
    files: list[str] | None = None,
    cc: Addresses = None,
    bcc: Addresses = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    custom_headers: dict[str, Any] | None = None,
) -> tuple[EmailMessage, list[str]]:
    """The message, and all who are to get it."""
    shown = {"To": get_email_address_list(to), "CC": get_email_address_list(cc)}
    headers = {"Subject": subject, "From": mail_from, "Date": formatdate()}
    headers |= {name: ", ".join(addresses) for name, addresses in shown.items()} | (custom_headers or {})
    message = EmailMessage()
    message.set_content(html_content, subtype="html", charset=mime_charset, cte="base64")
    message.make_mixed()
    for path in map(Path, files or []):
        message.add_attachment(path.read_bytes(), "application", "octet-stream", filename=path.name)
    message.set_type(f"multipart/{mime_subtype}")
    for name, value in headers.items():
        if value:
            message[name] = value
    return message, [*shown["To"], *shown["CC"], *get_email_address_list(bcc)]


def send_email(
    to: Addresses, subject: str, html_content: str, files: list[str] | None = None, **options: Any
) -> None:
    # By its Airflow name, which a test may have patched.
    backend = conf.getimport("email", "email_backend", "airflow.utils.email.send_email_smtp")
    options["conn_id"] = options.get("conn_id") or conf.get("email", "email_conn_id", "smtp_default")
    options.setdefault("from_email", conf.get("email", "from_email", None))
    backend(get_email_address_list(to), subject, html_content, files=files, **options)


def send_email_smtp(
    to: Addresses,
    subject: str,
    html_content: str,
    files: list[str] | None = None,
    dryrun: bool = False,
    conn_id: str = "smtp_default",
    from_email: str | None = None,
    **options: Any,
) -> None:
    sender = from_email or conf.get("smtp", "smtp_mail_from")
    message, recipients = build_mime_message(sender, to, subject, html_content, files, **options)
    send_mime_email(sender, recipients, message, conn_id, dryrun)


def send_mime_email(
    e_from: str, e_to: Addresses, mime_msg: Message, conn_id: str = "smtp_default", dryrun: bool = False
) -> None:
    host = conf.get("smtp", "smtp_host")
    if dryrun:
        return
    port, timeout = conf.getint("smtp", "smtp_port", 25), conf.getint("smtp", "smtp_timeout", 30)
    connection, tls = ConnectionAccessor().get(conn_id), ssl.create_default_context()
    user = connection.login if connection else conf.get("smtp", "smtp_user", None)
    password = connection.password if connection else conf.get("smtp", "smtp_password", None)
    is_ssl = conf.getboolean("smtp", "smtp_ssl", False)
    server = (
        smtplib.SMTP_SSL(host, port, timeout=timeout, context=tls)
        if is_ssl
        else smtplib.SMTP(host, port, timeout=timeout)
    )
    with server:
        if not is_ssl and conf.getboolean("smtp", "smtp_starttls", True):
            server.starttls(context=tls)
        if user and password:
            server.login(user, password)
        server.send_message(mime_msg, e_from, get_email_address_list(e_to))
