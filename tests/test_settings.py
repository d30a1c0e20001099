import pytest

from slipstream.model.dag import DagSpec
from slipstream.model.dag_folder import DagFolder
from slipstream.model.dates import parse_date
from slipstream.model.errors import UserError
from slipstream.model.rules import choose_rules
from slipstream.model.settings import Settings

from simulation import utc

AIRFLOW_3_CFG = "[dag_processor]\nrefresh_interval = 5\n[scheduler]\ncatchup_by_default = False\ncreate_cron_data_intervals = False\n"  # fmt: skip


@pytest.fixture
def settings(tmp_path):
    def make(ours="", theirs="", **environment):
        (tmp_path / "slipstream.cfg").write_bytes(ours.encode())
        (tmp_path / "airflow.cfg").write_bytes(theirs.encode())
        return Settings({"AIRFLOW_HOME": str(tmp_path), **environment})

    return make


def test_the_environment_beats_our_file_which_beats_airflows(settings):
    found = settings(
        "\ufeff[Core]\r\nParallelism = 2\r\nmax_active_runs_per_dag = 2\r\n",
        "[core]\nparallelism = 3\nmax_active_runs_per_dag = 3\ndag_concurrency = 3\n",
        AIRFLOW__CORE__PARALLELISM="1",
    )
    keys = ("parallelism", "max_active_runs_per_dag", "max_active_tasks_per_dag", "default_task_retry_delay")
    assert [found.integer("core", key) for key in keys] == [1, 2, 3, 300]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[core]\nparallelism = many", r"parallelism \(from slipstream.cfg\) is 'many'; it must be a number"),
        ("[slipstream]\nrule = 3", "Did you mean 'rules'"),
        ("parallelism = 3", "Cannot read .*slipstream.cfg"),
    ],
)
def test_a_bad_setting_is_named(settings, text, message):
    with pytest.raises(UserError, match=message):
        settings(text).validate()


@pytest.mark.parametrize(
    ("ours", "theirs", "pinned", "looks_like", "expected"),
    [
        ("", "", None, None, 2),
        ("", AIRFLOW_3_CFG, None, None, 3),
        ("", AIRFLOW_3_CFG, None, 2, 2),
        ("", "", 2, 3, 2),
        ("rules = 3", "", 2, 2, 3),
        ("rules = 3\nairflow2_folders = team", "", 3, 3, 2),
        ("airflow2_folders = team\nairflow3_folders = team/new", "", None, None, 3),
        ("airflow3_folders = team\nairflow2_dags = other, sales_*", "", 3, 3, 2),
    ],
)
def test_what_decides_a_dags_rules(settings, ours, theirs, pinned, looks_like, expected):
    found = settings(f"[slipstream]\n{ours}", theirs)
    fileloc = f"{found.dags_folder}/team/new/sales.py"
    assert choose_rules(found, DagSpec("sales_daily", looks_like=looks_like), fileloc, pinned).era == expected


def test_airflow_cfg_sets_defaults_only_for_dags_of_its_own_era(settings):
    rules = choose_rules(settings(theirs=AIRFLOW_3_CFG), DagSpec("d", looks_like=2), "/d.py")
    assert (rules.catchup_by_default, rules.cron_intervals) == (True, True)


@pytest.mark.parametrize(
    ("rules", "ignore"), [("2", "\ufeff^drafts\r\n_test\\.py$ # tests\r\n*.pyc"), ("3", "drafts/\n*_test.py")]
)
def test_which_files_count_as_dag_files(settings, rules, ignore):
    found = settings(f"[slipstream]\nrules = {rules}")
    for name in ("a.py", "sub/B.PY", "sub/b_test.py", "drafts/c.py", ".venv/d.py", "notes.txt", "helper.py"):
        (path := found.dags_folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x = 1" if name == "helper.py" else "from airflow import DAG")
    (found.dags_folder / ".airflowignore").write_bytes(ignore.encode())
    (found.dags_folder / "sub/loop").symlink_to(found.dags_folder)
    assert DagFolder(found).files() == [f"{found.dags_folder}/a.py", f"{found.dags_folder}/sub/B.PY"]


@pytest.mark.parametrize(
    "text", ["2024-01-02 03:00", "2024/1/2 3:00", "2024-01-02t03:00:00z", "20240102T030000", " 2024-01-02T11:00+08:00 "]
)
def test_spellings_of_a_date(text):
    assert parse_date(text, utc("2024-01-01").tzinfo) == utc("2024-01-02 03:00")


@pytest.mark.parametrize("text", ["01/02/2024", "2024-02-30", "yesterday", ""])
def test_an_ambiguous_or_impossible_date_is_refused(text):
    with pytest.raises(UserError, match="is not a date"):
        parse_date(text, None)


def test_the_syntax_of_ignore_files_may_be_in_any_case_and_is_never_guessed(settings):
    found = settings("[core]\ndag_ignore_file_syntax = Glob")
    found.dags_folder.mkdir()
    (found.dags_folder / "draft.py").write_text("from airflow import DAG")
    (found.dags_folder / ".airflowignore").write_text("*.py")
    assert DagFolder(found).files() == []
    with pytest.raises(UserError, match=r"is 'globs'; it must be glob or regexp"):
        DagFolder(settings("[core]\ndag_ignore_file_syntax = globs"))
