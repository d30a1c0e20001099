"""The transfer from S3, which the snowflake provider has replaced with one from any external stage."""

from typing import Any

from slipstream.sdk.helpers import import_string

_Copy: Any = import_string(
    "airflow.providers.snowflake.transfers.copy_into_snowflake.CopyFromExternalStageToSnowflakeOperator"
)


class S3ToSnowflakeOperator(_Copy):  # type: ignore[misc]
    def __init__(self, *, s3_keys: list[str] | None = None, **kwargs: Any) -> None:
        super().__init__(files=s3_keys, **kwargs)
