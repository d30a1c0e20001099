"""Which arguments each instance of a mapped task gets."""

from itertools import product

import pytest
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.exceptions import AirflowException
from airflow.operators.bash import BashOperator

from slipstream.runtime.describe import describe

pytestmark = pytest.mark.usefixtures("here")


def nested(*levels):
    """What the innermost task is given, by its index."""
    seen = {}

    @task
    def record(items, ti=None):
        seen[ti.map_index] = "".join(items)

    @task_group
    def group(item, earlier):
        items = [*earlier, item]
        if rest := levels[len(items) :]:
            group.partial(earlier=items).expand(item=list(rest[0]))
        else:
            record(items)

    with DAG("d", schedule=None) as made:
        group.partial(earlier=[]).expand(item=list(levels[0]))
    assert made.test().state == "success"
    return [seen[index] for index in range(len(seen))]


def test_nested_groups_number_their_instances_as_airflow_does():
    assert nested("xy", "123") == ["x1", "y2", "x3", "y1", "x2", "y3"]


@pytest.mark.parametrize("levels", [("xy", "1234"), ("xy", "12", "abc"), ("xy", "")])
def test_nested_groups_run_every_combination_once(levels):
    assert sorted(nested(*levels)) == sorted(map("".join, product(*levels)))


def test_a_group_cannot_be_mapped_over_a_task_of_the_mapped_group_around_it():
    @task_group
    def outer(item):
        task_group(group_id="inner")(lambda part: None).expand(part=task(task_id="split")(lambda x: list(x))(item))

    with DAG("d"), pytest.raises(AirflowException, match=r"'outer\.inner' is mapped over the result of 'outer\.split'"):
        outer.expand(item=["ab"])


def test_mapping_over_what_the_scheduler_reads_has_no_effect_as_in_airflow_and_says_so():
    with DAG("d", schedule=None) as made:
        BashOperator.partial(task_id="t", bash_command="exit 1").expand_kwargs([{"retries": 2, "pool": "none"}])
        task(task_id="own")(lambda pool: pool).expand(pool=["a function's own argument"])
    assert [each.partition(",")[0] for each in describe(made).spec.warnings] == [
        "Task 't' is mapped over pool",
        "Task 't' is mapped over retries",
    ]
    tried = made.test().get_task_instance("t", map_index=0)
    assert (tried.state, tried.try_number) == ("failed", 1)
