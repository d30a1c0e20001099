"""EmailOperator, send_email, mail on failure and retry, and notifiers."""

import json

import pytest


@pytest.fixture
def mailing(home, mail_server):
    """Set up as for Airflow 2, with no provider."""
    home.configure(
        smtp__smtp_host="127.0.0.1",
        smtp__smtp_port=mail_server.port,
        smtp__smtp_user="mailer",
        smtp__smtp_password=mail_server.password,
        smtp__smtp_mail_from="Pipelines <etl@example.org>",
    )
    home.env["SSL_CERT_FILE"] = mail_server.certificate
    return home


def test_email_operator(mailing, mail_server, succeed):
    (mailing.path / "résumé 1.csv").write_bytes(b"a,b\r\n\xff")
    mailing.write("body.html", "<p>Grüße from {{ dag.dag_id }}</p>", header="")
    mailing.write(
        "report.py",
        r"""
        from airflow.operators.email_operator import EmailOperator

        with DAG("report", **MANUAL):
            EmailOperator(
                task_id="send",
                to='"Team, Data" <data@example.org>; ops@example.org',
                cc=["cc@example.org"],
                bcc="hidden@example.org",
                subject="Größe: {{ dag_run.conf.title }}",
                html_content="body.html",
                files=[f"{HOME}/résumé 1.csv"],
            )
        """,
    )
    succeed(mailing, "report", conf={"title": "one\r\nReply-To: other@example.org"})
    [mail] = mail_server.received()
    assert mail.sender == "etl@example.org"
    assert mail.recipients == [f"{name}@example.org" for name in ("data", "ops", "cc", "hidden")]
    assert "hidden@" not in mail.text
    assert mail.message["Subject"] == "Größe: one Reply-To: other@example.org"
    assert mail.message["Reply-To"] is None
    assert mail.html == "<p>Grüße from report</p>"
    [attachment] = mail.message.iter_attachments()
    assert (attachment.get_filename(), attachment.get_content()) == ("résumé 1.csv", b"a,b\r\n\xff")


def test_mail_on_retry_and_failure(mailing, mail_server, succeed):
    mailing.cli("variables", "set", "api_token", "tok<en>-5521")
    mailing.write(
        "alerts.py",
        """
        def refuse():
            raise ValueError(f"<b>refused</b> {Variable.get('api_token')}")

        defaults = {"email": ["ops@example.org"], "retry_delay": 0}
        with DAG("alerts", default_args=defaults, **MANUAL):
            PythonOperator(task_id="loud", python_callable=refuse, retries=1)
            PythonOperator(task_id="quiet", python_callable=refuse, email_on_failure=False)
            PythonOperator(task_id="lost", python_callable=lambda: os.kill(os.getpid(), signal.SIGKILL))
            PythonOperator(task_id="fine", python_callable=lambda: None)
        """,
    )
    succeed(mailing, "alerts", failing=["loud", "quiet", "lost"])
    mails = mailing.wait(lambda: len(found := mail_server.received()) >= 3 and found)
    subjects = sorted((words[3], words[-1]) for words in (mail.message["Subject"].split() for mail in mails))
    assert subjects == [("alerts.lost", "[failed]>"), ("alerts.loud", "[failed]>"), ("alerts.loud", "[up_for_retry]>")]
    for mail in mails:
        assert "killed by signal 9" in mail.html or "&lt;b&gt;refused&lt;/b&gt; ***" in mail.html


def test_a_server_that_cannot_be_trusted_gets_no_password(mailing, mail_server, succeed):
    del mailing.env["SSL_CERT_FILE"]
    mailing.write(
        "untrusted.py",
        """
        from airflow.utils.email import send_email

        with DAG("untrusted", **MANUAL):
            PythonOperator(
                task_id="send", python_callable=lambda: send_email("a@example.org", "s", "b"), email="a@example.org"
            )
        """,
    )
    log = mailing.log(succeed(mailing, "untrusted", failing=["send"]), "send")
    assert f"Cannot send mail through 127.0.0.1:{mail_server.port}" in log
    assert "CERTIFICATE_VERIFY_FAILED" in log
    assert "The mail about this try could not be sent" in log
    assert mail_server.received() == []


def test_the_smtp_provider_and_the_core_share_a_connection(site, mail_server, succeed):
    site.env["SSL_CERT_FILE"] = mail_server.certificate
    fields = {"conn_type": "smtp", "host": "127.0.0.1", "port": mail_server.port, "login": "mailer"}
    fields |= {"password": mail_server.password, "extra": {"disable_ssl": True, "from_email": "etl@example.org"}}
    site.env["AIRFLOW_CONN_SMTP_DEFAULT"] = json.dumps(fields)
    site.write(
        "modern.py",
        """
        from airflow.providers.smtp.notifications.smtp import SmtpNotifier
        from airflow.providers.smtp.operators.smtp import EmailOperator
        from airflow.utils.email import send_email

        with DAG("modern", **MANUAL):
            EmailOperator(task_id="provider", to="a@example.org", subject="provider", html_content="x") >> PythonOperator(
                task_id="core",
                python_callable=lambda: send_email("a@example.org", "core", "x"),
                on_success_callback=SmtpNotifier(to="a@example.org"),
            )
        """,
    )
    succeed(site, "modern")
    provider, core, notifier = mail_server.received()
    assert [mail.message["Subject"] for mail in (provider, core)] == ["provider", "core"]
    assert "modern" in notifier.message["Subject"]
    assert {mail.sender for mail in (provider, core, notifier)} == {"etl@example.org"}


def test_one_notifier_renders_afresh_at_each_call(home, succeed):
    home.write(
        "notes.py",
        """
        from airflow.notifications.basenotifier import BaseNotifier

        class Note(BaseNotifier):
            template_fields = ("text",)
            def __init__(self, text):
                self.text = text
            def notify(self, context):
                note("notified", self.text)

        with DAG("notes", **MANUAL):
            shared = Note("{{ ti.task_id }} is {{ ti.state }}")
            BashOperator(task_id="job", bash_command="true", on_execute_callback=shared, on_success_callback=shared)
        """,
    )
    succeed(home, "notes")
    assert home.notes("notified") == ["job is running", "job is success"]
