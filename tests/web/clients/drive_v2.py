"""Drives /api/v2 with apache-airflow-client 3. Arguments: the server's URL and a token."""

import sys
import time
from datetime import UTC, datetime

import airflow_client.client as airflow
from airflow_client.client.exceptions import ConflictException

url, token = sys.argv[1:]
client = airflow.ApiClient(airflow.Configuration(host=url, access_token=token))
dags, runs, instances = airflow.DAGApi(client), airflow.DagRunApi(client), airflow.TaskInstanceApi(client)
RUN = ("etl", "from client 3")


def ended():
    while (state := runs.get_dag_run(*RUN).state) in ("queued", "running"):
        time.sleep(0.05)
    return state


assert airflow.MonitorApi(client).get_health().scheduler.status == "healthy"
assert [dag.dag_id for dag in dags.get_dags(tags=["nightly"]).dags] == ["etl"]
assert dags.get_dag_details("daily").timetable_summary == "@daily"
assert [task.task_id for task in airflow.TaskApi(client).get_tasks("etl").tasks] == ["extract", "load"]
assert "def extract" in airflow.DagSourceApi(client).get_dag_source("etl").content
assert dags.patch_dag("etl", airflow.DAGPatchBody(is_paused=False)).is_paused is False

new_run = airflow.TriggerDAGRunPostBody(dag_run_id=RUN[1], logical_date=None, conf={"rows": 3})
assert runs.trigger_dag_run("etl", new_run).conf == {"rows": 3}
try:
    runs.trigger_dag_run("etl", new_run)
    raise AssertionError("A second run got the same id.")
except ConflictException:
    pass
assert ended() == "success"
assert RUN[1] in [
    run.dag_run_id for run in runs.get_dag_runs("~", state=["success"], order_by=["-start_date"]).dag_runs
]
assert runs.get_list_dag_runs_batch("~", airflow.DAGRunsBatchBody(dag_ids=["etl"])).total_entries >= 1
assert instances.get_task_instances(*RUN).total_entries == 2
assert instances.get_task_instance(*RUN, "extract").state == "success"
assert "extracting 3 rows" in [line.event for line in instances.get_log(*RUN, "extract", 1).content.actual_instance]

xcoms = airflow.XComApi(client)
place = {"dag_id": RUN[0], "dag_run_id": RUN[1], "task_id": "extract"}
assert xcoms.get_xcom_entry(xcom_key="return_value", **place).actual_instance.value == {"rows": 3}
xcoms.create_xcom_entry(x_com_create_body=airflow.XComCreateBody(key="more", value=[1]), **place)
assert [entry.key for entry in xcoms.get_xcom_entries(**place).xcom_entries] == ["more", "return_value"]

clearing = airflow.ClearTaskInstancesBody(dry_run=False, only_failed=False, dag_run_id=RUN[1])
assert instances.post_clear_task_instances("etl", clearing).total_entries == 2
assert ended() == "success"
assert [each.try_number for each in instances.get_task_instance_tries(*RUN, "extract").task_instances] == [1, 2]
marked = instances.patch_task_instance(*RUN, "load", airflow.PatchTaskInstanceBody(new_state="failed"))
assert [each.state for each in marked.task_instances] == ["failed"]
assert ended() == "failed"
assert runs.patch_dag_run(*RUN, airflow.DAGRunPatchBody(state="success")).state == "success"
assert runs.patch_dag_run(*RUN, airflow.DAGRunPatchBody(note="of the run")).note == "of the run"
assert (
    instances.patch_task_instance(*RUN, "load", airflow.PatchTaskInstanceBody(note="n")).task_instances[0].note == "n"
)
assert airflow.ExtraLinksApi(client).get_extra_links(*RUN, "extract").extra_links == {
    "Report": "https://reports.example/extract"
}
assert dags.get_dag_tags().tags == ["nightly"]
marking = {"actions": [{"action": "update", "entities": [{"task_id": "load", "new_state": "skipped"}]}]}
changed = instances.bulk_task_instances(*RUN, airflow.BulkBodyBulkTaskInstanceBody.from_dict(marking))
assert changed.update.success == ["etl.from client 3.load[-1]"]
assert ended() == "success"
assert instances.get_task_instances(*RUN, state=["skipped"], operator=["EmptyOperator"]).total_entries == 1
removal = {"actions": [{"action": "delete", "entities": [RUN[1]]}]}
assert runs.bulk_dag_runs("etl", airflow.BulkBodyBulkDAGRunBody.from_dict(removal)).delete.success == [".".join(RUN)]

backfills = airflow.BackfillApi(client)
days = {"from_date": datetime(2024, 4, 1, tzinfo=UTC), "to_date": datetime(2024, 4, 4, tzinfo=UTC)}
assert backfills.create_backfill_dry_run(airflow.BackfillPostBody(dag_id="daily", **days)).total_entries == 4
backfill = backfills.create_backfill(airflow.BackfillPostBody(dag_id="daily", **days))
assert [each.id for each in backfills.list_backfills("daily").backfills] == [backfill.id]
assert backfills.get_backfill(backfill.id).completed_at is None  # the DAG is paused
assert backfills.pause_backfill(backfill.id).is_paused
assert not backfills.unpause_backfill(backfill.id).is_paused
assert backfills.cancel_backfill(backfill.id).completed_at

variables = airflow.VariableApi(client)
variables.post_variable(airflow.VariableBody(key="three", value="1"))
variables.patch_variable("three", airflow.VariableBody(key="three", value="2"))
assert [each.value for each in variables.get_variables(variable_key_pattern="thr%").variables] == ["2"]
variables.delete_variable("three")

connections = airflow.ConnectionApi(client)
connections.post_connection(airflow.ConnectionBody(connection_id="three", conn_type="http", password="hush"))
connections.patch_connection("three", airflow.ConnectionBody(connection_id="three", conn_type="http", port=81))
assert [(each.password, each.port) for each in connections.get_connections().connections] == [("***", 81)]
connections.delete_connection("three")

pools = airflow.PoolApi(client)
pools.post_pool(airflow.PoolBody(name="three", slots=2))
assert pools.patch_pool("three", airflow.PoolPatchBody(slots=3), update_mask=["slots"]).open_slots == 3
assert pools.get_pools().total_entries == 2
overwrite = {"action": "create", "action_on_existence": "overwrite", "entities": [{"name": "three", "slots": 4}]}
assert pools.bulk_pools(airflow.BulkBodyPoolBody.from_dict({"actions": [overwrite]})).create.success == ["three"]
assert pools.get_pool("three").slots == 4
pools.delete_pool("three")

(error,) = airflow.ImportErrorApi(client).get_import_errors().import_errors
assert "no_such_module" in error.stack_trace

assets = airflow.AssetApi(client)
(asset,) = assets.get_assets(dag_ids=["consumer"]).assets
assert assets.get_asset(asset.id).scheduled_dags[0].dag_id == "consumer"
event = assets.create_asset_event(airflow.CreateAssetEventsBody(asset_id=asset.id, extra={"by": 3}))
while not (started := assets.get_asset_events(asset_id=asset.id).asset_events[-1].created_dagruns):
    time.sleep(0.05)
assert event.id in [each.id for each in runs.get_upstream_asset_events("consumer", started[0].run_id).asset_events]
(alias,) = assets.get_asset_aliases(name_pattern="join").asset_aliases
assert assets.get_asset_alias(alias.id)["name"] == "joined"
(left,) = assets.get_assets(uri_prefix_pattern="s3://a/l").assets
assets.create_asset_event(airflow.CreateAssetEventsBody(asset_id=left.id))
assert [each.dag_id for each in assets.get_asset_queued_events(left.id).queued_events] == ["both"]
assets.delete_dag_asset_queued_event("both", left.id)
assert assets.get_dag_asset_queued_events("both").total_entries == 0

RUN = ("release", "r")
runs.trigger_dag_run("release", airflow.TriggerDAGRunPostBody(dag_run_id="r", logical_date=None))
while not instances.get_hitl_details("~", "~", response_received=False).hitl_details:
    time.sleep(0.05)
assert instances.get_hitl_detail(*RUN, "ask", -1).options == ["Approve", "Reject"]
answer = airflow.UpdateHITLDetailPayload(chosen_options=["Approve"])
assert instances.update_hitl_detail(*RUN, "ask", -1, answer).responded_by.name == "root"
assert ended() == "success"
(answered,) = instances.get_hitl_details("~", "~", responded_by_user_name=["root"]).hitl_details
assert answered.response_received and answered.chosen_options == ["Approve"]
assert instances.get_hitl_detail(*RUN, "ask", -1).responded_by_user.name == "root"
assert instances.get_hitl_details("~", "~", response_received=False).total_entries == 0
