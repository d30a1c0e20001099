"""Drives /api/v1 with apache-airflow-client 2. Arguments: the server's URL, a user and a password."""

import sys
import time

import airflow_client.client as airflow
from airflow_client.client import apis, models
from airflow_client.client.exceptions import NotFoundException

url, user, password = sys.argv[1:]
client = airflow.ApiClient(airflow.Configuration(host=f"{url}/api/v1", username=user, password=password))
dags, runs, instances = apis.DAGApi(client), apis.DAGRunApi(client), apis.TaskInstanceApi(client)
RUN = ("etl", "from client 2")


def ended():
    while (state := runs.get_dag_run(*RUN).state.value) in ("queued", "running"):
        time.sleep(0.05)
    return state


assert apis.MonitoringApi(client).get_health().scheduler.status.value == "healthy"
assert [dag.dag_id for dag in dags.get_dags(tags=["nightly"]).dags] == ["etl"]
assert dags.get_dag_details("daily").catchup is False
assert [task.task_id for task in dags.get_tasks("etl").tasks] == ["extract", "load"]
assert "def extract" in dags.get_dag_source(dags.get_dag("etl").file_token).content
assert dags.patch_dag("etl", models.DAG(is_paused=False), update_mask=["is_paused"]).is_paused is False

assert runs.post_dag_run("etl", models.DAGRun(dag_run_id=RUN[1], conf={"rows": 2})).conf == {"rows": 2}
assert ended() == "success"
assert RUN[1] in [
    run.dag_run_id for run in runs.get_dag_runs("etl", state=["success"], order_by="-start_date").dag_runs
]
assert runs.get_dag_runs_batch(models.ListDagRunsForm(dag_ids=["etl"])).total_entries >= 1
assert instances.get_task_instances(*RUN).total_entries == 2
assert instances.get_task_instance(*RUN, "extract").state.value == "success"
assert "extracting 2 rows" in instances.get_log(*RUN, "extract", 1).content
xcoms = apis.XComApi(client)
assert [entry.key for entry in xcoms.get_xcom_entries(*RUN, "extract").xcom_entries] == ["return_value"]
assert xcoms.get_xcom_entry(*RUN, "extract", "return_value").value == "{'rows': 2}"

clearing = models.ClearTaskInstances(dry_run=False, only_failed=False, dag_run_id=RUN[1], task_ids=["extract"])
assert [each.task_id for each in dags.post_clear_task_instances("etl", clearing).task_instances] == ["extract"]
assert ended() == "success"
assert instances.get_task_instance(*RUN, "extract").try_number == 2
assert runs.set_dag_run_note(*RUN, models.SetDagRunNote(note="of the run")).note == "of the run"
assert instances.set_task_instance_note(*RUN, "load", models.SetTaskInstanceNote(note="备注")).note == "备注"
assert [each.note for each in instances.get_task_instances(*RUN, pool=["default_pool"]).task_instances] == [
    None,
    "备注",
]
assert instances.get_task_instances(*RUN, duration_gte=3600.0).total_entries == 0
assert instances.get_extra_links(*RUN, "extract")["Report"] == "https://reports.example/extract"
assert apis.DagStatsApi(client).get_dag_stats("failing").dags[0].stats[-1].count == 3
assert runs.update_dag_run_state(*RUN, models.UpdateDagRunState(state="failed")).state.value == "failed"
runs.delete_dag_run(*RUN)
try:
    runs.get_dag_run(*RUN)
    raise AssertionError("The run is still there.")
except NotFoundException:
    pass

variables = apis.VariableApi(client)
variables.post_variables(models.Variable(key="two", value="1"))
variables.patch_variable("two", models.Variable(key="two", value="2"))
assert variables.get_variable("two").value == "2"
assert "two" in [each.key for each in variables.get_variables().variables]
variables.delete_variable("two")

connections = apis.ConnectionApi(client)
connections.post_connection(models.Connection(connection_id="two", conn_type="http", host="a", password="hush"))
connections.patch_connection("two", models.Connection(connection_id="two", conn_type="http", port=81))
assert [(each.host, each.port) for each in connections.get_connections().connections] == [("a", 81)]
connections.delete_connection("two")

pools = apis.PoolApi(client)
pools.post_pool(models.Pool(name="two", slots=2))
assert pools.patch_pool("two", models.Pool(name="two", slots=3)).open_slots == 3
assert pools.get_pools().total_entries == 2
pools.delete_pool("two")

(error,) = apis.ImportErrorApi(client).get_import_errors().import_errors
assert "no_such_module" in apis.ImportErrorApi(client).get_import_error(error.import_error_id).stack_trace

datasets = apis.DatasetApi(client)
dataset = datasets.get_dataset("s3://lake/orders")
assert [each.uri for each in datasets.get_datasets(uri_pattern="lake").datasets] == [dataset.uri]
datasets.create_dataset_event(models.CreateDatasetEvent(dataset_uri=dataset.uri, extra={"by": 2}))
assert datasets.get_dataset_events(dataset_id=dataset.id, order_by="-timestamp").dataset_events[0].extra == {"by": 2}
datasets.create_dataset_event(models.CreateDatasetEvent(dataset_uri="s3://a/left"))
assert datasets.get_dag_dataset_queued_event("both", "s3://a/left").uri == "s3://a/left"
assert [each.dag_id for each in datasets.get_dataset_queued_events("s3://a/left").datasets] == ["both"]
datasets.delete_dag_dataset_queued_events("both")
assert datasets.get_dag_dataset_queued_events("both").total_entries == 0
