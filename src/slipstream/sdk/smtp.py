"""Writing mail and sending it: `airflow.utils.email` and EmailOperator."""

import logging
import re
import smtplib
import ssl
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from email.mime.application import MIMEApplication
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.policy import SMTP
from email.utils import formatdate, make_msgid, parseaddr
from pathlib import Path
from typing import Any, NamedTuple

from slipstream.model.defaults import DEFAULTS
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.configuration import conf
from slipstream.sdk.connection import Connection
from slipstream.sdk.exceptions import AirflowConfigException, AirflowException, AirflowNotFoundException
from slipstream.sdk.helpers import to_boolean

log = logging.getLogger("airflow.utils.email")

Addresses = str | Iterable[str]

_ADDRESS = re.compile(r'(?:"[^"]*"|[^,;])+')  # a comma inside quotes is part of a name
_RETRY_PAUSE = 0.5  # seconds


class _Server(NamedTuple):
    host: str
    port: int
    ssl: bool
    starttls: bool
    login: str | None
    password: str | None


def get_email_address_list(addresses: Addresses) -> list[str]:
    texts = [addresses] if isinstance(addresses, str) else list(addresses)
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"Mail addresses must be strings, not {texts!r}.")
    return [address for text in texts for part in _ADDRESS.findall(text) if (address := _one_line(part))]


def send_email(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Sequence[str] | None = None,
    dryrun: bool = False,
    cc: Addresses | None = None,
    bcc: Addresses | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> Any:
    """Through the function that [email] email_backend names."""
    kwargs.setdefault("from_email", conf.get("email", "from_email") or None)
    return conf.getimport("email", "email_backend")(
        ", ".join(get_email_address_list(to)),
        subject,
        html_content,
        files=files,
        dryrun=dryrun,
        cc=cc,
        bcc=bcc,
        mime_subtype=mime_subtype,
        mime_charset=mime_charset,
        conn_id=conn_id or conf.get("email", "email_conn_id"),
        custom_headers=custom_headers,
        **kwargs,
    )


def send_email_smtp(
    to: Addresses,
    subject: str,
    html_content: str,
    files: Sequence[str] | None = None,
    dryrun: bool = False,
    cc: Addresses | None = None,
    bcc: Addresses | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    conn_id: str = "smtp_default",
    from_email: str | None = None,
    custom_headers: Mapping[str, Any] | None = None,
    **kwargs: Any,
) -> None:
    sender = _changed("smtp_mail_from") or from_email or _connection(conn_id).extra_dejson.get("from_email")
    sender = sender or DEFAULTS["smtp"]["smtp_mail_from"]
    message, recipients = build_mime_message(
        sender, to, subject, html_content, files, cc, bcc, mime_subtype, mime_charset, custom_headers
    )
    send_mime_email(sender, recipients, message, conn_id, dryrun)


def build_mime_message(
    mail_from: str | None,
    to: Addresses,
    subject: str,
    html_content: str,
    files: Sequence[str] | None = None,
    cc: Addresses | None = None,
    bcc: Addresses | None = None,
    mime_subtype: str = "mixed",
    mime_charset: str = "utf-8",
    custom_headers: Mapping[str, Any] | None = None,
) -> tuple[MIMEMultipart, list[str]]:
    """The message, and everyone who is to get it."""
    to, cc, bcc = (get_email_address_list(each or ()) for each in (to, cc, bcc))
    domain = parseaddr(mail_from or "")[1].partition("@")[2] or "localhost"
    headers = {"Subject": subject, "From": mail_from, "To": ", ".join(to), "Cc": ", ".join(cc)}
    headers |= {"Date": formatdate(localtime=True), "Message-ID": make_msgid(domain=domain)}
    policy: Any = SMTP
    message = MIMEMultipart(mime_subtype, policy=policy)
    for name, value in (*headers.items(), *(custom_headers or {}).items()):
        if value:
            del message[name]
            message[name] = _one_line(str(value))
    message.attach(MIMEText(html_content, "html", mime_charset, policy=policy))
    for path in map(Path, [files] if isinstance(files, str) else files or ()):
        part = MIMEApplication(path.read_bytes(), policy=policy)
        part.add_header("Content-Disposition", "attachment", filename=_one_line(path.name))
        part["Content-ID"] = f"<{_one_line(path.name)}>"  # so that the text can show it, as cid:name
        message.attach(part)
    return message, [*to, *cc, *bcc]


def send_mime_email(
    e_from: str, e_to: Addresses, mime_msg: MIMEMultipart, conn_id: str = "smtp_default", dryrun: bool = False
) -> None:
    server, recipients = _server(conn_id), get_email_address_list(e_to)
    if not recipients:
        raise AirflowException("The mail has no recipient.")
    if dryrun:
        return
    try:
        with closing(_connect(server)) as session:
            if server.starttls and not server.ssl:
                session.starttls(context=_tls())
            if server.login and server.password:
                session.login(server.login, server.password)
            refused = session.sendmail(e_from, recipients, mime_msg.as_string())
            with suppress(OSError):  # it has been accepted, and a failure now would have it sent twice
                session.quit()
    except OSError as error:
        raise AirflowException(f"Cannot send mail through {server.host}:{server.port}: {error}") from error
    if refused:
        log.warning("The mail server refused these recipients: %s", refused)
    log.info("Sent mail to %s", ", ".join(each for each in recipients if each not in refused))


class EmailOperator(BaseOperator):
    template_fields: Sequence[str] = ("to", "subject", "html_content", "files", "cc", "bcc")
    template_fields_renderers = {"html_content": "html"}
    template_ext: Sequence[str] = (".html",)
    ui_color = "#e6faf9"

    def __init__(
        self,
        *,
        to: Addresses,
        subject: str,
        html_content: str,
        files: Sequence[str] | None = None,
        cc: Addresses | None = None,
        bcc: Addresses | None = None,
        mime_subtype: str = "mixed",
        mime_charset: str = "utf-8",
        conn_id: str | None = None,
        custom_headers: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.to, self.cc, self.bcc = to, cc, bcc
        self.subject, self.html_content, self.files = subject, html_content, files or []
        self.mime_subtype, self.mime_charset = mime_subtype, mime_charset
        self.conn_id, self.custom_headers = conn_id, custom_headers

    def execute(self, context: Any) -> None:
        options = ("files", "cc", "bcc", "mime_subtype", "mime_charset", "conn_id", "custom_headers")
        send_email(self.to, self.subject, self.html_content, **{name: getattr(self, name) for name in options})

    def _is_text_despite_extension(self, value: str) -> bool:
        return Path(value).is_absolute()  # an attachment


def _one_line(text: str) -> str:
    """A line break in a header's value would start another header."""
    return " ".join(text.splitlines()).strip()


def _changed(key: str) -> str | None:
    """A generated airflow.cfg spells out the defaults, so only a value that differs is someone's choice."""
    value: str = conf.get("smtp", key)
    return None if value == DEFAULTS["smtp"][key] else value


def _connection(conn_id: str | None) -> Connection:
    with suppress(AirflowNotFoundException):
        if conn_id:
            return Connection.get(conn_id)
    return Connection()


def _server(conn_id: str | None) -> _Server:
    """Airflow 2 keeps the server in [smtp], and Airflow 3 in a Connection."""
    connection = _connection(conn_id)
    account = (connection.login, connection.password)
    if not all(account):
        account = (conf.get("smtp", "smtp_user"), conf.get("smtp", "smtp_password"))
    if connection.host and not _changed("smtp_host"):
        use_ssl, starttls = (
            not to_boolean(str(connection.extra_dejson.get(key))) for key in ("disable_ssl", "disable_tls")
        )
        return _Server(connection.host, connection.port or (465 if use_ssl else 25), use_ssl, starttls, *account)
    use_ssl, starttls = conf.getboolean("smtp", "smtp_ssl"), conf.getboolean("smtp", "smtp_starttls")
    return _Server(conf.get("smtp", "smtp_host"), conf.getint("smtp", "smtp_port"), use_ssl, starttls, *account)


def _connect(server: _Server) -> smtplib.SMTP:
    """Only this step is tried again: after it, a second try could deliver the mail twice."""

    def attempt() -> smtplib.SMTP:
        if server.ssl:
            return smtplib.SMTP_SSL(server.host, server.port, timeout=seconds, context=_tls())
        return smtplib.SMTP(server.host, server.port, timeout=seconds)

    seconds = conf.getfloat("smtp", "smtp_timeout")
    for _ in range(conf.getint("smtp", "smtp_retry_limit") - 1):
        with suppress(smtplib.SMTPServerDisconnected, smtplib.SMTPConnectError, ConnectionError):
            return attempt()
        time.sleep(_RETRY_PAUSE)
    return attempt()


def _tls() -> ssl.SSLContext | None:
    choice = conf.get("email", "ssl_context")
    if choice not in ("default", "none"):
        raise AirflowConfigException(f"The setting [email] ssl_context is {choice!r}; it must be default or none.")
    return ssl.create_default_context() if choice == "default" else None
