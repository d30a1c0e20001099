"""Workers that share only the database and a broker with the scheduler."""

import signal

import kombu
import pytest

from slipstream.model.clock import utcnow
from slipstream.store import cluster

from servers import RabbitMQ, Redis
from support import is_alive

DAGS = """
with DAG("wide", **MANUAL):
    @task
    def each(number):
        note("ran", number)
        return number
    @task(queue="sums")
    def total(numbers):
        note("ran", "total")
        return sum(numbers)
    total(each.expand(number=list(range(20))))

with DAG("gated", **MANUAL):
    @task(retries=1, retry_delay=0)
    def held():
        print("before the gate")
        wait_at("held")
        print("x" * 3_000_000)
    held()
"""


@pytest.fixture
def cluster_of(machine):
    def make(broker, *queues, **settings):
        """The scheduler's machine, and a machine with a worker for each of `queues`."""
        settings |= {"core__executor": "CeleryExecutor", "celery__broker_url": broker.url}
        head, *others = [machine(DAGS, **settings) for _ in range(1 + len(queues))]
        head.start()
        for home, names in zip(others, queues, strict=True):
            home.gate("held")
            home.start("celery", "worker", "-q", names, "-c", "4")
        head.wait(lambda: len(head.read(cluster.celery_workers, utcnow())) == len(queues))
        return head, *others

    return make


@pytest.mark.parametrize("kind", [Redis, RabbitMQ])
def test_each_task_runs_once_on_a_worker_of_its_queue(cluster_of, kind):
    with kind() as broker:
        head, a, b = cluster_of(broker, "default", "default,sums")
        run = head.run("wide")
        assert head.result(run, "total") == 190
        assert sorted(a.notes("ran") + b.notes("ran")) == sorted([*map(str, range(20)), "total"])
        assert b.notes("ran")[-1] == "total"
        assert not head.notes("ran")
        assert "cannot be reached" not in head.output + a.output
        assert sorted(row["queues"] for row in head.rows("celery", "list-workers")) == [
            ["default"],
            ["default", "sums"],
        ]


def test_a_message_is_only_an_id_and_repeating_it_does_nothing(cluster_of, redis):
    head, a = cluster_of(redis, "default")
    run = head.trigger("wide")
    head.wait(lambda: head.states(run).get("total") == "queued")
    with kombu.Connection(redis.url) as connection:
        message = connection.SimpleQueue(kombu.Queue("slipstream.sums", routing_key="slipstream.sums")).get(timeout=60)
        assert message.body.decode() == head.task(run, "total").job_id
        done = head.attempts(run, "total")[0].id
        for body in (done, done, "unknown", b"\x80\x04not a pickle" * 50):
            connection.Producer().publish(body, routing_key="slipstream.sums")
    a.start("celery", "worker", "-q", "sums")
    assert head.finished(run).state == "success"
    assert a.notes("ran").count("total") == 1


def test_tasks_run_while_the_broker_is_down(cluster_of, redis):
    head, a = cluster_of(redis, "default,sums")
    redis.kill()
    assert head.run("wide").state == "success"
    assert len(a.notes("ran")) == 21
    assert redis.password not in a.output + head.output
    redis.start()
    a.wait(lambda: "The broker is back" in a.output)


def test_a_worker_without_the_file_says_so(cluster_of, redis):
    head, a = cluster_of(redis, "default")
    (a.dags / "dag.py").unlink()
    run = head.run("gated")
    assert f"no copy of the DAG's file: {a.dags / 'dag.py'}" in head.task(run, "held").reason
    assert "no copy of the DAG's file" in head.log(run, "held")


def test_a_log_arrives_live_and_ends_up_in_remote_storage(cluster_of, redis, machine, tmp_path):
    bucket = tmp_path / "bucket"
    remote = {"logging__remote_logging": True, "logging__remote_base_log_folder": f"file://{bucket}"}
    remote["slipstream__remote_log_options"] = '{"auto_mkdir": true}'
    head, a = cluster_of(redis, "default", **remote)
    run = head.trigger("gated")
    a.reached("held")
    head.wait(lambda: "before the gate" in head.log_so_far(run, "held"))
    a.open("held")
    whole = head.log(run, "held")
    assert (whole.count("before the gate"), whole.count("x") >= 3_000_000) == (1, True)
    head.wait(lambda: [path.read_text() for path in bucket.rglob("*.log")] == [whole])
    assert machine(**remote).log(run, "held") == whole


def test_a_killed_worker_takes_its_tasks_along_and_another_tries_them_again(cluster_of, redis):
    head, a = cluster_of(redis, "default", slipstream__worker_lease=5)
    run = head.trigger("gated")
    task = a.reached("held")
    a.processes[0].send_signal(signal.SIGKILL)
    a.start("celery", "worker")
    a.reached("held", times=2)
    assert not is_alive(task)
    a.open("held")
    assert head.finished(run).state == "success"


def test_a_worker_that_is_told_to_stop_finishes_its_tasks(cluster_of, redis):
    head, a = cluster_of(redis, "default")
    run = head.trigger("gated")
    a.reached("held")
    a.cli("celery", "stop")
    a.wait(lambda: "Taking no more tasks" in a.output)
    a.open("held")
    assert a.processes[0].wait() == 0
    assert (head.finished(run).state, len(head.attempts(run, "held"))) == ("success", 1)
    assert head.rows("celery", "list-workers") == []


def test_clearing_stops_a_task_on_a_worker(cluster_of, redis):
    head, a = cluster_of(redis, "default")
    head.trigger("gated")
    task = a.reached("held")
    head.cli("tasks", "clear", "gated", "-y")
    a.reached("held", times=2)
    assert not is_alive(task)


def test_celery_needs_a_server_database(home):
    home.configure(core__executor="CeleryExecutor")
    for words in (["scheduler"], ["celery", "worker"]):
        assert "sql_alchemy_conn" in home.cli(*words, status=1).stderr
