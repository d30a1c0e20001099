import importlib
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import dateutil.tz
import pendulum
import pytest
from airflow import DAG
from airflow.decorators import dag, task
from airflow.models import BaseOperator, DagBag
from airflow.models.baseoperator import chain, chain_linear, cross_downstream
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.utils.dates import date_range, days_ago, round_time
from airflow.utils.edgemodifier import Label
from airflow.utils.task_group import TaskGroup

from slipstream._facade.paths import MODULES
from slipstream.runtime.describe import describe

pytestmark = pytest.mark.usefixtures("here")


def edges(made):
    return {f"{each.task_id}>{child}" for each in made.tasks for child in each.downstream_task_ids}


def empties(names, **options):
    return [EmptyOperator(task_id=name, **options) for name in names]


@pytest.mark.parametrize("path", MODULES)
def test_every_name_under_every_import_path_resolves(path):
    module = importlib.import_module(path)
    names = [name for source in MODULES[path] for name in source.exported()]
    assert names
    assert [name for name in names if not hasattr(module, name)] == []


def test_the_paths_of_all_eras_lead_to_one_class():
    paths = ["operators", "operators.bash_operator", "operators.bash", "providers.standard.operators.bash"]
    assert {importlib.import_module(f"airflow.{path}").BashOperator for path in paths} == {BashOperator}
    assert importlib.import_module("airflow").utils.dates.days_ago is days_ago


def test_every_way_to_declare_an_edge():
    with DAG("d") as made:
        a, b, c, d, e, f, g, h = empties("abcdefgh")
        a >> [b, c] >> d
        f << e << Label("then") << d
        chain(a, [e, f], [g, h])
        cross_downstream([b], [g, h])
        chain_linear([c], [e, f])
        h.set_upstream(g)
    assert edges(made) == set("a>b a>c b>d c>d d>e e>f a>e a>f e>g f>h b>g b>h c>e c>f g>h".split())
    assert made.get_edge_info("d", "e") == {"label": "then"}


def test_a_task_without_a_dag_joins_that_of_its_neighbour():
    made = DAG("d")
    EmptyOperator(task_id="a", dag=made) >> EmptyOperator(task_id="b")
    assert edges(made) == {"a>b"}


def test_groups_prefix_ids_and_connect_by_their_ends():
    with DAG("d") as made:
        with TaskGroup("outer") as outer:
            with TaskGroup("inner", prefix_group_id=False):
                chain(*empties("ab"))
            empties("c")
        chain(*empties(["start"]), outer, *empties(["end"]))
    assert edges(made) == {"start>a", "a>b", "b>end", "start>outer.c", "outer.c>end"}
    assert describe(made).tasks[0].groups == ("outer", "outer.inner")


def test_default_args_reach_every_class_in_the_chain_and_unknown_keys_are_ignored():
    class Query(BaseOperator):
        def __init__(self, table, limit=1, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.table, self.limit = table, limit

    class Count(Query):
        def __init__(self, **kwargs):
            super().__init__(limit=0, **kwargs)

    defaults = {"table": "t", "limit": 5, "retries": "2", "owner": "dag", "catchup": False, "depend_on_past": True}
    with DAG("d", default_args=defaults), TaskGroup("g", default_args={"owner": "group"}):
        query, count = Query(task_id="q"), Count(task_id="c", retries=1)
    assert (query.table, query.limit, query.retries, query.owner) == ("t", 5, 2, "group")
    assert (count.table, count.limit, count.retries) == ("t", 0, 1)


def test_priorities_follow_the_weight_rule():
    with DAG("d") as made:
        top, left, right = empties(["top", "left", "right"], priority_weight=2)
        top >> [left, right] >> EmptyOperator(task_id="bottom", priority_weight=10, weight_rule="upstream")
        right.weight_rule = "absolute"
    assert [each.priority for each in describe(made).tasks] == [16, 12, 2, 16]


@pytest.mark.parametrize(
    ("zone", "expected"),
    [
        (pendulum.timezone("Asia/Tokyo"), "Asia/Tokyo"),
        (ZoneInfo("Asia/Tokyo"), "Asia/Tokyo"),
        (dateutil.tz.gettz("Asia/Tokyo"), "Asia/Tokyo"),
        (timezone(timedelta(hours=9)), 9 * 3600),
    ],
)
def test_the_time_zone_comes_from_the_start_date(zone, expected):
    with DAG("d", schedule="@daily", default_args={"start_date": datetime(2024, 1, 1, 9, tzinfo=zone)}) as made:
        empties("a")
    spec = describe(made).spec
    assert (spec.schedule.timezone, spec.window.start) == (expected, datetime(2024, 1, 1, tzinfo=UTC))


def test_the_version_leaves_out_what_moves_with_the_clock():
    def version(start, *names):
        with DAG("d", start_date=start) as made:
            empties(names)
        return describe(made).version

    assert version(datetime.now(), "a") == version(days_ago(3), "a") != version(days_ago(3), "a", "b")


def test_decorated_functions_are_wired_by_their_arguments():
    @dag(schedule=None)
    def pipeline(factor=2):
        @task
        def scale(number, by):
            return number * by

        scale(scale(5, factor), 10)

    made = pipeline()
    assert edges(made) == {"scale>scale__1"}
    assert made.test(run_conf={"factor": 3}).get_task_instance("scale__1").xcom_pull("scale__1") == 150


def test_date_helpers():
    start = datetime(2024, 1, 1, tzinfo=UTC)
    assert date_range(start, num=-2, delta=timedelta(days=1)) == [start - timedelta(days=1), start]
    assert [each.month for each in date_range(start, start + timedelta(days=70), delta="@monthly")] == [1, 2, 3]
    assert round_time(start + timedelta(hours=61), timedelta(days=1), start) == start + timedelta(days=3)
    assert days_ago(1, hour=5).time().isoformat() == "05:00:00"


@pytest.mark.parametrize(
    ("body", "line", "message"),
    [
        ("with DAG('d'):\n a, b, c = (Empty(task_id=n) for n in 'abc')\n a >> b >> c\n c >> a", 4, "has a cycle: a >> b >> c >> a"),
        ("with DAG('d'):\n Empty(task_id='a')\n Empty(task_id='a')", 3, "The task id 'a' is used twice"),
        ("a = DAG('d')\nb = DAG('d')", 2, "The DAG id 'd' is also used at line"),
        ("\nd = DAG('d', schedule='61 * * * *')", 2, "'61 * * * *' of DAG 'd' is not a valid cron expression"),
        ("d = DAG('d', schedule='0 0 30 2 *')", 1, "matches no date"),
        ("d = DAG('d', schedule='None')", 1, "Write None without quotes"),
        ("d = DAG('d', schedule=__import__('datetime').timedelta(0))", 1, "must be positive"),
        ("d = DAG('has space')", 1, "may hold only letters"),
        ("d = DAG('d', max_active_runs='few')", 1, "max_active_runs"),
        ("d = DAG('d')\nEmpty(task_id='a', retires=3, dag=d)", 2, "Did you mean 'retries'"),
        ("Empty(task_id='a', trigger_rule='all_sucess')", 1, "Did you mean 'all_success'"),
        ("d = DAG('d')\nfor n in range(10**9): Empty(task_id=f't{n}', dag=d)", 2, "more than the limit of 50,000 tasks"),
        ("from airflow.models import DagCode", 1, "Slipstream does not support airflow.models.DagCode."),
        ("\ndef broken(:", 2, "SyntaxError"),
        ("raise SystemExit(3)", 1, "It called sys.exit(3)"),
    ],
)  # fmt: skip
def test_an_import_error_names_the_file_the_line_and_the_cause(home, body, line, message):
    path = home.write(
        "bad.py", body, "from airflow import DAG; from airflow.operators.empty import EmptyOperator as Empty\n"
    )
    home.write("good.py", "dag = DAG('good')")
    bag = DagBag()
    first_line = bag.import_errors[str(path)].splitlines()[0]
    assert first_line.startswith(f"{path}, line {line + 1}: ")
    assert message in first_line
    assert "/slipstream/" not in bag.import_errors[str(path)]
    assert "good" in bag.dags


def test_a_file_written_for_airflow_1_10_may_pass_arguments_that_no_operator_takes(home):
    header = "from airflow import DAG\nfrom airflow.operators.bash_operator import BashOperator\n"
    home.write("old.py", "d = DAG('old')\nBashOperator(task_id='a', bash_command='', colour=1, dag=d)", header)
    assert "takes no argument colour" in describe(DagBag().get_dag("old")).spec.warnings[0]


@pytest.mark.parametrize(
    ("text", "era", "catchup"),
    [
        ("from airflow.sdk import DAG\nd = DAG('d')", 3, False),
        ("from airflow.sdk import DAG\nd = DAG('d', schedule_interval=None)", 2, True),
        ("try:\n from airflow.sdk import DAG\nexcept ImportError:\n from airflow import DAG\nd = DAG('d')", 2, True),
    ],
)
def test_a_file_proves_its_era(home, text, era, catchup):
    home.write("d.py", text, "")
    made = DagBag().get_dag("d")
    assert (made.rules.era, made.catchup) == (era, catchup)


@pytest.mark.parametrize(("encoding", "loads"), [("utf-8-sig", True), ("utf-16", False)])
def test_files_saved_on_windows(home, encoding, loads):
    text = "from airflow import DAG\r\ndag = DAG('每日_é', description='''一\r\n二''')\r\n"
    (home.dags / "报表.py").write_bytes(text.encode(encoding))
    bag = DagBag()
    if loads:
        assert bag.dags["每日_é"].description == "一\n二"
    else:
        assert "Save it as UTF-8" in next(iter(bag.import_errors.values()))
