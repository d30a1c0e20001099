"""Every setting that Slipstream knows, with its default. `{home}` stands for the home folder."""

DEFAULTS: dict[str, dict[str, str]] = {
    "core": {
        "dags_folder": "{home}/dags",
        "plugins_folder": "{home}/plugins",
        "default_timezone": "UTC",
        "executor": "LocalExecutor",
        "parallelism": "32",
        "max_active_tasks_per_dag": "16",
        "max_active_runs_per_dag": "16",
        "max_consecutive_failed_dag_runs_per_dag": "0",
        "default_pool_task_slot_count": "128",
        "dags_are_paused_at_creation": "True",
        "load_examples": "False",
        "fernet_key": "",
        "dagbag_import_timeout": "30",
        "dag_discovery_safe_mode": "True",
        "dag_ignore_file_syntax": "",
        "dag_run_conf_overrides_params": "True",
        "default_task_retries": "0",
        "default_task_retry_delay": "300",
        "max_task_retry_delay": "86400",
        "default_task_weight_rule": "downstream",
        "default_task_execution_timeout": "",
        "killed_task_cleanup_time": "10",
        "enable_xcom_pickling": "False",
        "sensitive_var_conn_names": "",
        "max_map_length": "100000",
        "xcom_backend": "",
    },
    "database": {"sql_alchemy_conn": "sqlite:///{home}/slipstream.db"},
    "logging": {"logging_level": "INFO", "base_log_folder": "{home}/slipstream-logs"},
    "sensors": {"default_timeout": "604800"},
    "operators": {"default_owner": "airflow", "default_queue": "default", "default_deferrable": "False"},
    "scheduler": {"min_file_process_interval": "30", "parsing_processes": "2"},
    "webserver": {
        "base_url": "http://localhost:8080",
        "web_server_host": "127.0.0.1",
        "web_server_port": "8080",
        "session_lifetime_minutes": "43200",
    },
    "slipstream": {
        "rules": "auto",
        "airflow2_dags": "",
        "airflow3_dags": "",
        "airflow2_folders": "",
        "airflow3_folders": "",
        "log_folder": "{home}/slipstream-logs",
        "max_log_mib": "1024",
        "callback_timeout": "600",
    },
}

# The names that a setting has in other versions of Airflow.
OTHER_NAMES: dict[tuple[str, str], tuple[tuple[str, str], ...]] = {
    ("core", "max_active_tasks_per_dag"): (("core", "dag_concurrency"),),
    ("database", "sql_alchemy_conn"): (("core", "sql_alchemy_conn"),),
    ("logging", "logging_level"): (("core", "logging_level"),),
    ("scheduler", "min_file_process_interval"): (("dag_processor", "min_file_process_interval"),),
    ("scheduler", "parsing_processes"): (("dag_processor", "parsing_processes"),),
    ("webserver", "base_url"): (("api", "base_url"),),
    ("webserver", "web_server_host"): (("api", "host"),),
    ("webserver", "web_server_port"): (("api", "port"),),
}

# Settings that may instead be given as `<key>_cmd`, a command that prints the value.
FROM_COMMAND = frozenset({("core", "fernet_key"), ("database", "sql_alchemy_conn")})
