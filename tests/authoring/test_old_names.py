"""Names that providers, pendulum and the settings have changed. The operators stand where a provider's would."""

import pytest
from airflow.models import BaseOperator, DagBag

SOURCE = """
class DockerOperator(BaseOperator):
    def __init__(self, auto_remove="never", **kwargs):
        super().__init__(**kwargs)
        self.auto_remove = auto_remove

class BatchOperator(BaseOperator):
    def __init__(self, container_overrides=None, **kwargs):
        super().__init__(**kwargs)
        self.container_overrides = container_overrides

class EmrCreateJobFlowOperator(BaseOperator):
    def __init__(self, waiter_delay=None, waiter_max_attempts=None, **kwargs):
        super().__init__(**kwargs)
        self.waiter = waiter_delay, waiter_max_attempts

class GoogleOperator(BaseOperator):
    def __init__(self, gcp_conn_id="google_cloud_default", **kwargs):
        super().__init__(**kwargs)
        self.gcp_conn_id = gcp_conn_id
"""


def operator(module, name, **arguments):
    namespace = {"__name__": module, "BaseOperator": BaseOperator}
    exec(SOURCE, namespace)
    return namespace[name](task_id="t", **arguments)


def google(module, **arguments):
    return operator(f"airflow.providers.google.cloud.{module}", "GoogleOperator", **arguments)


@pytest.mark.parametrize(("module", "expected"), [("airflow.providers.docker.operators", "success"), ("mine", True)])
def test_only_the_providers_own_class_is_translated(here, module, expected):
    assert operator(module, "DockerOperator", default_args={"auto_remove": True}).auto_remove == expected


@pytest.mark.parametrize(
    ("module", "arguments", "expected"),
    [
        ("bigquery", {"bigquery_conn_id": "own", "default_args": {"gcp_conn_id": "shared"}}, "own"),
        ("bigquery", {"gcp_conn_id": "own", "default_args": {"bigquery_conn_id": "shared"}}, "own"),
        ("bigquery", {"default_args": {"bigquery_conn_id": "shared"}}, "shared"),
        ("gcs", {"default_args": {"bigquery_conn_id": "shared"}}, "google_cloud_default"),
    ],
)
def test_the_old_name_of_a_connection_picks_the_same_account(here, module, arguments, expected):
    assert google(module, **arguments).gcp_conn_id == expected


def test_renamed_arguments(here):
    amazon = "airflow.providers.amazon.aws.operators.any"
    assert operator(amazon, "BatchOperator", overrides={"vcpus": 2}).container_overrides == {"vcpus": 2}
    emr = operator(amazon, "EmrCreateJobFlowOperator", waiter_countdown=300, waiter_check_interval_seconds=30)
    assert (emr.waiter, emr._unknown_arguments) == ((30, 10), None)


def test_two_accounts_are_refused(here):
    with pytest.raises(TypeError, match=r"not both of \['a', 'b'\]"):
        google("gcs_to_bigquery", bigquery_conn_id="a", google_cloud_storage_conn_id="b")


def test_old_names_of_pendulum_and_of_settings(here, home):
    home.write(
        "old.py",
        """
        import pendulum
        from airflow import configuration
        start = pendulum.datetime(2019, 12, 17, tzinfo=pendulum.tz.timezone("America/Toronto"))
        dag = DAG("old", start_date=start, description=configuration.get("core", "BASE_LOG_FOLDER"), **MANUAL)
        dag << EmptyOperator(task_id="joined")
        """,
    )
    dag = DagBag().dags["old"]
    assert dag.task_ids == ["joined"]
    assert dag.start_date.isoformat() == "2019-12-17T05:00:00+00:00"
    assert dag.description == str(home.path / "slipstream-logs")


@pytest.mark.parametrize("folder", [".", "example_dags"])
def test_a_copy_of_airflows_examples_finds_its_helpers(home, folder):
    home.write(f"{folder}/libs/helper.py", "NAME = 'helped'", "")
    home.write(f"{folder}/d.py", "from airflow.example_dags.libs.helper import NAME\ndag = DAG(NAME, **MANUAL)")
    assert [row["dag_id"] for row in home.rows("dags", "list")] == ["helped"]


def test_a_provider_can_keep_its_own_old_paths_and_offer_queues(home):
    site = home.path / "site"
    (site / "post-1.dist-info").mkdir(parents=True)
    (site / "post-1.dist-info/METADATA").write_text("Name: post\nVersion: 1\n")
    (site / "post-1.dist-info/entry_points.txt").write_text("[apache_airflow_provider]\ninfo = post:info\n")
    (site / "post.py").write_text(
        "from airflow.utils.deprecation_tools import add_deprecated_classes\n"
        "add_deprecated_classes({'old': {'Letters': 'queue.Queue', '*': 'decimal'}}, __name__)\n"
        "__path__ = []\n"
        "def info(): return {'package-name': 'post', 'queues': ['post.old.Letters']}\n"
    )
    home.env["PYTHONPATH"] = str(site)
    home.write(
        "d.py",
        """
        from airflow.providers_manager import ProvidersManager
        from airflow.utils.module_loading import import_string
        (manager := ProvidersManager()).initialize_providers_queues()
        for path in (*manager.queue_class_names, "post.old.Decimal"):
            with DAG(import_string(path).__name__, **MANUAL): pass
        """,
    )
    assert [row["dag_id"] for row in home.rows("dags", "list")] == ["Decimal", "Queue"]
