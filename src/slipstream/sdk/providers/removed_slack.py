"""Slack's operators as Airflow 1.10 had them, when a token could be an argument."""

from typing import Any

from slipstream.sdk.connection import Connection
from slipstream.sdk.helpers import import_string
from slipstream.sdk.log import mask_secret

_Webhook: Any = import_string("airflow.providers.slack.operators.slack_webhook.SlackWebhookOperator")
_Post: Any = import_string("airflow.providers.slack.operators.slack.SlackAPIPostOperator")


class SlackWebhookOperator(_Webhook):  # type: ignore[misc]
    template_fields = (*_Webhook.template_fields, "webhook_token")

    def __init__(
        self,
        *,
        http_conn_id: str | None = None,
        webhook_token: str | None = None,
        slack_webhook_conn_id: str | None = None,
        link_names: bool = False,  # Slack's webhooks no longer take it
        **kwargs: Any,
    ) -> None:
        super().__init__(slack_webhook_conn_id=slack_webhook_conn_id or http_conn_id, **kwargs)
        self.http_conn_id, self.webhook_token = http_conn_id, webhook_token

    def execute(self, context: Any) -> Any:
        if self.http_conn_id or self.webhook_token:
            stored = Connection.get(self.http_conn_id) if self.http_conn_id else Connection()
            token = self.webhook_token or stored.extra_dejson.get("webhook_token") or stored.password or ""
            mask_secret(token)
            url = token if "://" in token else f"{_base_url(stored)}/{token.lstrip('/')}".rstrip("/")
            _use_token(self.hook, url)
        return super().execute(context)


class SlackAPIPostOperator(_Post):  # type: ignore[misc]
    def __init__(self, *, token: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.token = token

    def execute(self, context: Any) -> Any:
        if self.token:
            _use_token(self.hook, self.token)
        return super().execute(context)


def _base_url(connection: Connection) -> str:
    host = connection.host or "hooks.slack.com/services"
    url = host if "://" in host else f"{connection.schema or 'https'}://{host}"
    return url.rstrip("/") + (f":{connection.port}" if connection.port else "")


def _use_token(hook: Any, token: str) -> None:
    """Today's hooks take a token only as the password of a Connection."""
    hook.get_connection = lambda conn_id: Connection(conn_id, hook.conn_type, password=token)
