"""The sensor for a folder in S3, which the amazon provider has dropped."""

from collections.abc import Sequence
from typing import Any

from slipstream.sdk.baseoperator import as_list
from slipstream.sdk.helpers import import_string
from slipstream.sdk.sensors.base import BaseSensorOperator

_Hook = import_string("airflow.providers.amazon.aws.hooks.s3.S3Hook")


class S3PrefixSensor(BaseSensorOperator):
    template_fields: Sequence[str] = ("prefix", "bucket_name")

    def __init__(
        self,
        *,
        bucket_name: str,
        prefix: str | list[str],
        delimiter: str = "/",
        aws_conn_id: str = "aws_default",
        verify: str | bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bucket_name, self.prefix, self.delimiter = bucket_name, prefix, delimiter
        self.aws_conn_id, self.verify = aws_conn_id, verify

    def poke(self, context: Any) -> bool:
        hook = _Hook(aws_conn_id=self.aws_conn_id, verify=self.verify)
        return all(hook.check_for_prefix(each, self.delimiter, self.bucket_name) for each in as_list(self.prefix))
