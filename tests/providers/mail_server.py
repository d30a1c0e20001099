"""An SMTP server for one test. It appends each mail to a file, as a line of JSON."""

import json
import signal
import ssl
import sys
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

port, certificate, key, password, inbox = sys.argv[1:]


class Inbox:
    async def handle_DATA(self, server, session, envelope):
        mail = {"sender": envelope.mail_from, "recipients": envelope.rcpt_tos, "text": envelope.content.decode()}
        with Path(inbox).open("a") as file:
            print(json.dumps(mail), file=file)
        return "250 OK"


def check_login(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"mailer", password.encode()), handled=False)


tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain(certificate, key)
security = {"tls_context": tls, "require_starttls": True, "authenticator": check_login, "auth_required": True}
Controller(Inbox(), hostname="127.0.0.1", port=int(port), server_hostname="mail", **security).start()
signal.pause()
