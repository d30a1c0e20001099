"""BigQuery operators that the google provider has dropped. Each turns its arguments into the API's own resource."""

from collections.abc import Iterable, Sequence
from typing import Any

from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.helpers import import_string, merge_dicts, prune_dict

_CreateTable: Any = import_string("airflow.providers.google.cloud.operators.bigquery.BigQueryCreateTableOperator")
_Hook: Any = import_string("airflow.providers.google.cloud.hooks.bigquery.BigQueryHook")

_DEFAULT_CONNECTION = "google_cloud_default"


class BigQueryExecuteQueryOperator(BaseOperator):
    template_fields: Sequence[str] = ("sql", "destination_dataset_table", "query", "labels", "impersonation_chain")
    template_ext: Sequence[str] = (".sql",)

    def __init__(
        self,
        *,
        sql: str | Iterable[str] | None = None,
        bql: str | None = None,
        destination_dataset_table: str | None = None,
        write_disposition: str = "WRITE_EMPTY",
        create_disposition: str = "CREATE_IF_NEEDED",
        allow_large_results: bool = False,
        flatten_results: bool | None = None,
        use_legacy_sql: bool = True,
        udf_config: list[Any] | None = None,
        maximum_billing_tier: int | None = None,
        maximum_bytes_billed: float | None = None,
        schema_update_options: Iterable[str] | None = None,
        query_params: list[Any] | None = None,
        labels: dict[str, str] | None = None,
        priority: str = "INTERACTIVE",
        time_partitioning: dict[str, Any] | None = None,
        cluster_fields: list[str] | None = None,
        encryption_configuration: dict[str, Any] | None = None,
        api_resource_configs: dict[str, Any] | None = None,
        location: str | None = None,
        gcp_conn_id: str = _DEFAULT_CONNECTION,
        bigquery_conn_id: str | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not (sql or bql):
            raise TypeError(f"Task {self.task_id!r} needs the argument sql.")
        self.sql, self.destination_dataset_table, self.labels = sql or bql or "", destination_dataset_table, labels
        self.gcp_conn_id, self.location = bigquery_conn_id or gcp_conn_id, location
        self.impersonation_chain, self.api_resource_configs = impersonation_chain, api_resource_configs or {}
        self.query = {
            "useLegacySql": use_legacy_sql,
            "priority": priority,
            "userDefinedFunctionResources": udf_config,
            "maximumBillingTier": maximum_billing_tier,
            "maximumBytesBilled": maximum_bytes_billed,
            "queryParameters": query_params,
            "timePartitioning": time_partitioning and {"type": "DAY", **time_partitioning},
            "clustering": cluster_fields and {"fields": cluster_fields},
            "schemaUpdateOptions": list(schema_update_options or ()) or None,
            "destinationEncryptionConfiguration": encryption_configuration,
        }
        self._for_destination = {
            "writeDisposition": write_disposition,
            "createDisposition": create_disposition,
            "allowLargeResults": allow_large_results,
            "flattenResults": flatten_results,
        }
        self._job: Any = None

    def execute(self, context: Any) -> str | list[str]:
        hook = _Hook(gcp_conn_id=self.gcp_conn_id, location=self.location, impersonation_chain=self.impersonation_chain)
        query = dict(self.query)
        if self.destination_dataset_table:
            names = hook.split_tablename(self.destination_dataset_table, hook.project_id)
            query["destinationTable"] = dict(zip(("projectId", "datasetId", "tableId"), names, strict=True))
            query |= self._for_destination

        def run(sql: str) -> str:
            self.log.info("Executing: %s", sql)
            own = prune_dict({"query": {**query, "query": sql}, "labels": self.labels})
            configuration = merge_dicts(own, self.api_resource_configs)
            self._job = hook.insert_job(configuration, project_id=hook.project_id, location=self.location, nowait=True)
            self._job.result()
            return str(self._job.job_id)

        return run(self.sql) if isinstance(self.sql, str) else [run(each) for each in self.sql]

    def on_kill(self) -> None:
        if self._job:
            self._job.cancel()


class BigQueryCreateEmptyTableOperator(_CreateTable):  # type: ignore[misc]
    def __init__(
        self,
        *,
        table_resource: dict[str, Any] | None = None,
        schema_fields: list[Any] | None = None,
        time_partitioning: dict[str, Any] | None = None,
        cluster_fields: list[str] | None = None,
        labels: dict[str, str] | None = None,
        view: dict[str, Any] | None = None,
        materialized_view: dict[str, Any] | None = None,
        encryption_configuration: dict[str, Any] | None = None,
        exists_ok: bool | None = None,
        bigquery_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        resource = {
            "schema": schema_fields and {"fields": schema_fields},
            "timePartitioning": time_partitioning,
            "clustering": cluster_fields and {"fields": cluster_fields},
            "labels": labels,
            "view": view,
            "materializedView": materialized_view,
            "encryptionConfiguration": encryption_configuration,
        }
        if exists_ok is not None:
            kwargs["if_exists"] = "ignore" if exists_ok else "log"
        if bigquery_conn_id:
            kwargs["gcp_conn_id"] = bigquery_conn_id
        super().__init__(table_resource=table_resource or prune_dict(resource), **kwargs)


class BigQueryCreateExternalTableOperator(_CreateTable):  # type: ignore[misc]
    template_fields = (*_CreateTable.template_fields, "destination_project_dataset_table")

    def __init__(
        self,
        *,
        table_resource: dict[str, Any] | None = None,
        destination_project_dataset_table: str | None = None,
        bucket: str | None = None,
        source_objects: Iterable[str] = (),
        schema_fields: list[Any] | None = None,
        schema_object: str | None = None,
        gcs_schema_bucket: str | None = None,
        source_format: str = "CSV",
        autodetect: bool = False,
        compression: str = "NONE",
        max_bad_records: int = 0,
        skip_leading_rows: int = 0,
        field_delimiter: str = ",",
        quote_character: str | None = None,
        allow_quoted_newlines: bool = False,
        allow_jagged_rows: bool = False,
        labels: dict[str, str] | None = None,
        encryption_configuration: dict[str, Any] | None = None,
        bigquery_conn_id: str | None = None,
        **kwargs: Any,
    ) -> None:
        reference = (table_resource or {}).get("tableReference", {})
        if not (reference or (destination_project_dataset_table and bucket and source_objects)):
            raise TypeError(
                "BigQueryCreateExternalTableOperator needs a table_resource that has a tableReference, "
                "or else destination_project_dataset_table, bucket and source_objects."
            )
        csv = {
            "fieldDelimiter": field_delimiter,
            "skipLeadingRows": skip_leading_rows,
            "quote": quote_character,
            "allowQuotedNewlines": allow_quoted_newlines,
            "allowJaggedRows": allow_jagged_rows,
        }
        resource = {
            "externalDataConfiguration": {
                "sourceUris": [f"gs://{bucket}/{each}" for each in source_objects],
                "sourceFormat": source_format,
                "autodetect": autodetect,
                "compression": compression,
                "maxBadRecords": max_bad_records,
                "csvOptions": csv if source_format == "CSV" else None,
            },
            "schema": schema_fields and {"fields": schema_fields},
            "labels": labels,
            "encryptionConfiguration": encryption_configuration,
        }
        if schema_object and not (schema_fields or table_resource):
            kwargs["gcs_schema_object"] = f"gs://{gcs_schema_bucket or bucket}/{schema_object}"
        if bigquery_conn_id:
            kwargs["gcp_conn_id"] = bigquery_conn_id
        names = {f"{part}_id": reference.get(f"{part}Id") for part in ("project", "dataset", "table")}
        super().__init__(table_resource=table_resource or prune_dict(resource), **names, **kwargs)
        self.destination_project_dataset_table = destination_project_dataset_table

    def execute(self, context: Any) -> Any:
        if name := self.destination_project_dataset_table:
            hook = _Hook(gcp_conn_id=self.gcp_conn_id, impersonation_chain=self.impersonation_chain)
            self.project_id, self.dataset_id, self.table_id = hook.split_tablename(name, hook.project_id)
        return super().execute(context)
