"""HTTP, Slack, S3, SSH and SFTP."""

import base64
import json


def connect(site, conn_id, conn_type, **fields):
    site.cli("connections", "add", conn_id, "--conn-json", json.dumps({"conn_type": conn_type, **fields}))


def test_http_operator_and_sensor(site, web_server, succeed):
    site.cli("connections", "add", "http_default", "--conn-uri", f"http://me:p%40ss-77@{web_server.address}")
    web_server.answers |= {
        "/ready": [(404, ""), (200, '{"ready": false}'), (200, '{"ready": true}')],
        "/orders": [(200, '{"id": 7}')],
        "/broken": [(500, "no")],
    }
    site.write(
        "web.py",
        """
        from airflow.providers.http.operators.http import HttpOperator, SimpleHttpOperator
        from airflow.sensors.http_sensor import HttpSensor

        with DAG("web", **MANUAL):
            HttpSensor(
                task_id="wait", endpoint="ready", poke_interval=0.01, response_check=lambda got: got.json()["ready"]
            ) >> SimpleHttpOperator(
                task_id="post", endpoint="orders", data="{{ dag.dag_id }}", response_filter=lambda got: got.json()["id"]
            ) >> HttpOperator(task_id="broken", endpoint="broken", method="GET")
        """,
    )
    run = succeed(site, "web", failing=["broken"])
    assert [each.path for each in web_server.requests] == ["/ready"] * 3 + ["/orders", "/broken"]
    posted = web_server.requests[3]
    assert (posted.method, posted.body, site.result(run, "post")) == ("POST", "web", 7)
    assert posted.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss-77').decode()}"


def test_deferred_http_request(site, web_server, succeed):
    site.cli("connections", "add", "http_default", "--conn-uri", f"http://{web_server.address}")
    web_server.answers["/orders"] = [(200, '{"id": 7}')]
    site.write(
        "later.py",
        """
        from airflow.providers.http.operators.http import HttpOperator

        with DAG("later", **MANUAL):
            HttpOperator(task_id="get", endpoint="orders", method="GET", deferrable=True)
        """,
    )
    run = succeed(site, "later")
    assert site.result(run, "get") == '{"id": 7}'
    assert "aiohttp" in web_server.requests[0].headers["User-Agent"]


def test_slack_operators_and_notifier(site, web_server, succeed):
    base = f"http://{web_server.address}"
    connect(site, "slack_api_default", "slack", password="xoxb-stored", extra={"base_url": f"{base}/api/"})
    connect(site, "hook", "slackwebhook", password=f"{base}/services/new")
    connect(site, "old_hook", "http", host=f"{base}/services")
    web_server.answers |= {
        "/api/chat.postMessage": [(200, '{"ok": true}')],
        "/services/new": [(200, "ok")],
        "/services/T0/old": [(200, "ok")],
    }
    site.write(
        "chat.py",
        f"""
        from airflow.contrib.operators import slack_webhook_operator as old_webhook
        from airflow.operators import slack_operator as old
        from airflow.providers.slack.notifications.slack import send_slack_notification
        from airflow.providers.slack.operators.slack import SlackAPIPostOperator
        from airflow.providers.slack.operators.slack_webhook import SlackWebhookOperator
        BASE = "{base}/api/"
        """
        """
        alert = send_slack_notification(text="{{ ti.task_id }}: {{ exception }}", channel="#alerts")
        with DAG("chat", default_args={"on_failure_callback": alert}, **MANUAL):
            (
                SlackAPIPostOperator(task_id="post", channel="#data", text="from {{ dag.dag_id }}")
                >> old.SlackAPIPostOperator(task_id="old_post", token="xoxb-given", text="old", base_url=BASE)
                >> SlackWebhookOperator(task_id="hook", slack_webhook_conn_id="hook", message="new hook")
                >> old_webhook.SlackWebhookOperator(
                    task_id="old_hook", http_conn_id="old_hook", webhook_token="/T0/old", message="old hook"
                )
                >> PythonOperator(task_id="divide", python_callable=lambda: 1 / 0)
            )
        """,
    )
    succeed(site, "chat", failing=["divide"])
    sent = [(each.path, each.headers["Authorization"], json.loads(each.body)["text"]) for each in web_server.requests]
    assert sent == [
        ("/api/chat.postMessage", "Bearer xoxb-stored", "from chat"),
        ("/api/chat.postMessage", "Bearer xoxb-given", "old"),
        ("/services/new", None, "new hook"),
        ("/services/T0/old", None, "old hook"),
        ("/api/chat.postMessage", "Bearer xoxb-stored", "divide: division by zero"),
    ]


def test_s3_hook_operators_and_sensor(site, aws_server, succeed):
    connect(site, "aws_default", "aws", login="id", password="dummy-secret", extra={"endpoint_url": aws_server})
    site.write(
        "buckets.py",
        """
        from airflow.hooks.S3_hook import S3Hook
        from airflow.providers.amazon.aws.operators.s3 import *
        from airflow.providers.amazon.aws.operators.s3_copy_object import S3CopyObjectOperator
        from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor, S3PrefixSensor

        with DAG("buckets", **MANUAL):
            @task
            def write():
                S3Hook().load_string("größe,1", "in/a b.csv", "lake")

            @task
            def read():
                return [S3Hook().read_key(key, "lake") for key in ("out/copy.csv", "out/name")]

            create = S3CreateBucketOperator(task_id="create", bucket_name="lake")
            create >> write()
            (
                create
                >> S3KeySensor(task_id="wait", bucket_key="s3://lake/in/*.csv", wildcard_match=True, poke_interval=0.05)
                >> S3CopyObjectOperator(
                    task_id="copy", source_bucket_key="s3://lake/in/a b.csv", dest_bucket_key="s3://lake/out/copy.csv"
                )
                >> S3CreateObjectOperator(task_id="put", s3_key="s3://lake/out/name", data="{{ dag.dag_id }}")
                >> S3DeleteObjectsOperator(task_id="delete", bucket="lake", prefix="in/")
                >> [S3ListOperator(task_id="list", bucket="lake"), read()]
            )
            create >> S3PrefixSensor(task_id="folder", bucket_name="lake", prefix="out", poke_interval=0.05)
            create >> S3KeySensor(task_id="never", bucket_key="s3://lake/absent", timeout=0, soft_fail=True)
        """,
    )
    run = succeed(site, "buckets")
    assert site.result(run, "list") == ["out/copy.csv", "out/name"]
    assert site.result(run, "read") == ["größe,1", "buckets"]
    assert site.states(run)["never"] == "skipped"


def test_aws_secrets_manager_as_the_secrets_backend(site, aws_server, succeed):
    site.configure(
        secrets__backend="airflow.providers.amazon.aws.secrets.secrets_manager.SecretsManagerBackend",
        secrets__backend_kwargs=json.dumps({"endpoint_url": aws_server}),
    )
    site.cli("variables", "set", "region", "stored")
    site.cli("variables", "set", "only_stored", "stored")
    site.write(
        "vault.py",
        f"""
        from airflow.hooks.base import BaseHook

        with DAG("vault", **MANUAL):
            @task
            def fill():
                import boto3
                client = boto3.client("secretsmanager", endpoint_url="{aws_server}")
                client.create_secret(Name="airflow/variables/region", SecretString="north")
                client.create_secret(Name="airflow/connections/db", SecretString="mysql://me:vault-pass@db/shop")

            @task
            def read():
                print("it is", BaseHook.get_connection("db").password)
                return [Variable.get("region"), Variable.get("only_stored"), BaseHook.get_connection("db").schema]

            fill() >> read()
        """,
    )
    run = succeed(site, "vault")
    assert site.result(run, "read") == ["north", "stored", "shop"]
    assert "it is ***" in site.log(run, "read")


def test_ssh_and_sftp(site, ssh_server, succeed):
    connect(site, "box", "ssh", **ssh_server)
    connect(site, "files", "sftp", **ssh_server)
    (site.path / "up.txt").write_text("hello")
    site.write(
        "remote.py",
        """
        from airflow.contrib.operators.ssh_operator import SSHOperator
        from airflow.providers.sftp.hooks.sftp import SFTPHook
        from airflow.providers.sftp.operators.sftp import SFTPOperator
        from airflow.providers.sftp.sensors.sftp import SFTPSensor

        FAR = f"{HOME}/far"
        with DAG("remote", default_args={"ssh_conn_id": "box"}, **MANUAL):
            put = SFTPOperator(
                task_id="put", local_filepath=f"{HOME}/up.txt", remote_filepath=f"{FAR}/a", create_intermediate_dirs=True
            )
            put >> SSHOperator(task_id="shout", command=f"cd {FAR} && tr a-z A-Z <a >c && mv c b && cat b")
            put >> SFTPSensor(task_id="wait", sftp_conn_id="files", path=f"{FAR}/b", poke_interval=0.05) >> [
                SFTPOperator(task_id="get", operation="get", local_filepath=f"{HOME}/down", remote_filepath=f"{FAR}/b"),
                PythonOperator(task_id="list", python_callable=lambda: SFTPHook("files").list_directory(FAR)),
            ]
            SSHOperator(task_id="fails", command="exit 3")
        """,
    )
    run = succeed(site, "remote", failing=["fails"])
    assert (site.path / "down").read_text() == "HELLO"
    assert base64.b64decode(site.result(run, "shout")) == b"HELLO"
    assert site.result(run, "list") == ["a", "b"]
    assert "exit status = 3" in site.log(run, "fails")
