"""Dataproc's operators for single kinds of job, which the google provider has dropped for one that takes any job."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from uuid import uuid4

from slipstream.sdk.exceptions import UnsupportedFeature
from slipstream.sdk.helpers import import_string, prune_dict

_Submit: Any = import_string("airflow.providers.google.cloud.operators.dataproc.DataprocSubmitJobOperator")


class _JobOperator(_Submit):  # type: ignore[misc]
    job_type: str
    template_fields: Sequence[str] = (
        *("job_name", "cluster_name", "region", "project_id"),
        *("dataproc_jars", "dataproc_properties", "impersonation_chain"),
    )

    def __init__(
        self,
        *,
        region: str = "global",
        job_name: str = "{{ task.task_id }}_{{ ds_nodash }}",
        cluster_name: str = "cluster-1",
        dataproc_properties: dict[str, str] | None = None,
        dataproc_jars: list[str] | None = None,
        labels: dict[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        old = f"dataproc_{self.job_type.removesuffix('_job').removesuffix('_sql')}"  # Airflow 1.10 named them by kind
        self.dataproc_properties = kwargs.pop(f"{old}_properties", dataproc_properties)
        self.dataproc_jars = kwargs.pop(f"{old}_jars", dataproc_jars)
        super().__init__(job={}, region=region, **kwargs)
        self.job_name, self.cluster_name, self.labels = job_name, cluster_name, labels

    def details(self) -> dict[str, Any]:
        raise NotImplementedError

    def execute(self, context: Any) -> Any:
        details = {"properties": self.dataproc_properties, "jar_file_uris": self.dataproc_jars, **self.details()}
        self.job = prune_dict(
            {
                "reference": {"job_id": f"{self.job_name.replace('.', '_')}_{uuid4().hex[:8]}"},
                "placement": {"cluster_name": self.cluster_name},
                "labels": self.labels,
                self.job_type: details,
            }
        )
        return super().execute(context)


class _QueryOperator(_JobOperator):
    template_fields = (*_JobOperator.template_fields, "query", "variables")

    def __init__(
        self,
        *,
        query: str | None = None,
        query_uri: str | None = None,
        variables: dict[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if (query is None) == (query_uri is None):
            raise TypeError(f"Task {self.task_id!r} needs either query or query_uri.")
        self.query, self.query_uri, self.variables = query, query_uri, variables

    def details(self) -> dict[str, Any]:
        source = {"query_file_uri": self.query_uri} if self.query_uri else {"query_list": {"queries": [self.query]}}
        return {**source, "script_variables": self.variables}


class _ProgramOperator(_JobOperator):
    template_fields = (*_JobOperator.template_fields, "arguments")

    def __init__(
        self,
        *,
        arguments: list[str] | None = None,
        archives: list[str] | None = None,
        files: list[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.arguments, self.archives, self.files = arguments, archives, files

    def details(self) -> dict[str, Any]:
        return {"args": self.arguments, "archive_uris": self.archives, "file_uris": self.files}


class _JavaOperator(_ProgramOperator):
    def __init__(self, *, main_jar: str | None = None, main_class: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.main_jar, self.main_class = main_jar, main_class

    def details(self) -> dict[str, Any]:
        return {**super().details(), "main_jar_file_uri": self.main_jar, "main_class": self.main_class}


class DataprocSubmitPySparkJobOperator(_ProgramOperator):
    job_type = "pyspark_job"
    template_fields = (*_ProgramOperator.template_fields, "main")

    def __init__(self, *, main: str, pyfiles: list[str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if isinstance(main, str | Path) and Path(main).is_file():
            raise UnsupportedFeature(f"Task {self.task_id!r} has a local file as its main. Give a gs:// address.")
        self.main, self.pyfiles = main, pyfiles

    def details(self) -> dict[str, Any]:
        return {**super().details(), "main_python_file_uri": self.main, "python_file_uris": self.pyfiles}


class DataprocSubmitSparkJobOperator(_JavaOperator):
    job_type = "spark_job"


class DataprocSubmitHadoopJobOperator(_JavaOperator):
    job_type = "hadoop_job"


class DataprocSubmitPigJobOperator(_QueryOperator):
    job_type, template_ext = "pig_job", (".pg", ".pig")


class DataprocSubmitHiveJobOperator(_QueryOperator):
    job_type, template_ext = "hive_job", (".q", ".hql")


class DataprocSubmitSparkSqlJobOperator(_QueryOperator):
    job_type, template_ext = "spark_sql_job", (".q",)
