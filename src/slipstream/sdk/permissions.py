"""`airflow.security.permissions`: the names that a DAG's `access_control` is written with."""

ACTION_CAN_CREATE = "can_create"
ACTION_CAN_READ = "can_read"
ACTION_CAN_EDIT = "can_edit"
ACTION_CAN_DELETE = "can_delete"
ACTION_CAN_ACCESS_MENU = "menu_access"
DEPRECATED_ACTION_CAN_DAG_READ = "can_dag_read"
DEPRECATED_ACTION_CAN_DAG_EDIT = "can_dag_edit"
DAG_ACTIONS = {ACTION_CAN_READ, ACTION_CAN_EDIT, ACTION_CAN_DELETE}

RESOURCE_DAG = "DAGs"
RESOURCE_DAG_PREFIX = "DAG:"
RESOURCE_DAG_RUN = "DAG Runs"
RESOURCE_DAG_RUN_PREFIX = "DAG Run:"
RESOURCE_DAG_CODE = "DAG Code"
RESOURCE_TASK_INSTANCE = "Task Instances"
RESOURCE_TASK_LOG = "Task Logs"
RESOURCE_XCOM = "XComs"
RESOURCE_VARIABLE = "Variables"
RESOURCE_CONNECTION = "Connections"
RESOURCE_POOL = "Pools"
RESOURCE_WEBSITE = "Website"


def resource_name_for_dag(root_dag_id: str) -> str:
    is_resource = root_dag_id == RESOURCE_DAG or root_dag_id.startswith(RESOURCE_DAG_PREFIX)
    return root_dag_id if is_resource else RESOURCE_DAG_PREFIX + root_dag_id
