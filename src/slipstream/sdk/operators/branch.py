"""Operators that choose which of the tasks after them run."""

from collections.abc import Iterable
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.errors import did_you_mean
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.context import get_current_context
from slipstream.sdk.exceptions import AirflowException
from slipstream.sdk.log import LoggingMixin

Choice = str | Iterable[str] | None


class SkipMixin(LoggingMixin):
    """The skips take effect together with the task's own outcome."""

    def skip(self, *args: Any, tasks: Iterable[BaseOperator] | None = None, **kwargs: Any) -> None:
        """Airflow 2 passes (dag_run, execution_date, tasks), and Airflow 3 passes (ti, tasks)."""
        chosen = next(each for each in (*args[2:], *args[1:]) if isinstance(each, Iterable)) if tasks is None else tasks
        _skip(get_current_context()["ti"], {task.task_id for task in chosen})

    def skip_what_follows(self, task: BaseOperator, *, every_level: bool) -> None:
        following = task.get_flat_relatives() if every_level else task.downstream_list
        self.skip(tasks=[each for each in following if not each.is_teardown])

    def skip_all_except(self, ti: Any, branch_task_ids: Choice) -> None:
        task, dag = ti.task, ti.task.dag
        if branch_task_ids is not None and not isinstance(branch_task_ids, Iterable):
            raise AirflowException(f"A branch must return a task id, several, or None, not {branch_task_ids!r}.")
        followed: set[str] = set()
        for name in [branch_task_ids] if isinstance(branch_task_ids, str) else branch_task_ids or ():
            if name not in dag.used_ids:
                hint = did_you_mean(str(name), dag.used_ids)
                raise AirflowException(f"The branch chose {name!r}, which is no task of this DAG.{hint}")
            for root in (dag.task_dict.get(name) or dag.task_group_dict[name]).roots:
                # A task right after the branch is not skipped if it also follows a chosen one.
                followed |= {root.task_id, *root.get_flat_relative_ids()}
        self.log.info("Following %s", sorted(task.downstream_task_ids & followed) or "no branch")
        _skip(ti, task.downstream_task_ids - followed)


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Any, branches_to_execute: Choice) -> Choice:
        if not isinstance(branches_to_execute, str | list) and isinstance(branches_to_execute, Iterable):
            branches_to_execute = list(branches_to_execute)
        self.skip_all_except(context["ti"], branches_to_execute)
        return branches_to_execute


class BaseBranchOperator(BaseOperator, BranchMixIn):
    def choose_branch(self, context: Any) -> Choice:
        raise NotImplementedError(f"{self.task_type} does not define choose_branch.")

    def execute(self, context: Any) -> Choice:
        return self.do_branch(context, self.choose_branch(context))


class LatestOnlyOperator(BaseBranchOperator):
    """Skips what follows it in a scheduled run, once the run after that one is due."""

    ui_color = "#e9ffdb"

    def choose_branch(self, context: Any) -> Choice:
        run, dag = context["dag_run"], context["dag"]
        following = dag.next_dagrun_info(dag.get_run_data_interval(run), restricted=False)
        if run.external_trigger or following is None or following.run_after >= utcnow():
            return sorted(self.downstream_task_ids)
        self.log.info("This is not the latest run: the next was due at %s.", following.run_after)
        return []


def _skip(ti: Any, task_ids: set[str]) -> None:
    ti.skips = task_ids.union(ti.skips or ())
