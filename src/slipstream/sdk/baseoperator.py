"""The base of every operator."""

import copy
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, NoReturn, Self

import jinja2

from slipstream.model.dag import DEFAULT_POOL
from slipstream.model.errors import did_you_mean
from slipstream.model.records import RETURN_KEY
from slipstream.model.settings import Settings
from slipstream.model.states import TriggerRule
from slipstream.sdk import port, scope, timezone
from slipstream.sdk.dag_queries import OperatorQueries
from slipstream.sdk.default_args import BaseOperatorMeta
from slipstream.sdk.edges import DependencyMixin
from slipstream.sdk.exceptions import (
    AirflowException,
    TaskDeferralError,
    TaskDeferralTimeout,
    TaskDeferred,
)
from slipstream.sdk.helpers import import_string, validate_key
from slipstream.sdk.log import LoggingMixin
from slipstream.sdk.notset import NOTSET
from slipstream.sdk.params import ParamsDict
from slipstream.sdk.setup_teardown import SetupScope
from slipstream.sdk.templates import Renderer, make_environment
from slipstream.sdk.xcom_arg import XComArg, outputs_in

if TYPE_CHECKING:
    from slipstream.sdk.dag import DAG
    from slipstream.sdk.task_group import TaskGroup

Callback = Callable[[Any], object]
Callbacks = Callback | Sequence[Callback] | None


class _SiteDefaults:
    def __init__(self, settings: Settings) -> None:
        self.owner = settings.text("operators", "default_owner")
        self.email_on_retry = settings.boolean("email", "default_email_on_retry")
        self.email_on_failure = settings.boolean("email", "default_email_on_failure")
        self.queue = settings.text("operators", "default_queue")
        self.retries = settings.integer("core", "default_task_retries")
        self.retry_delay = timedelta(seconds=settings.number("core", "default_task_retry_delay"))
        self.weight_rule = settings.text("core", "default_task_weight_rule")
        timeout = ("core", "default_task_execution_timeout")
        self.execution_timeout = timedelta(seconds=settings.number(*timeout)) if settings.text(*timeout) else None


site_defaults = cache(_SiteDefaults)


class BaseOperator(DependencyMixin, OperatorQueries, LoggingMixin, metaclass=BaseOperatorMeta):
    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()
    template_fields_renderers: dict[str, str] = {}
    operator_extra_links: Collection[Any] = ()
    shallow_copy_attrs: Sequence[str] = ()
    ui_color = "#fff"
    ui_fgcolor = "#000"
    subdag: "DAG | None" = None
    is_setup = is_teardown = on_failure_fail_dagrun = False
    start_from_trigger = False
    start_trigger_args: Any = None
    feeds_mapping = False  # another task is mapped over its result
    verbatim: Collection[int] = ()  # the identities of arguments that are not to be rendered

    _dag: "DAG | None" = None

    def __init__(
        self,
        task_id: str,
        owner: str = NOTSET,
        email: str | Iterable[str] | None = None,
        email_on_retry: bool = NOTSET,
        email_on_failure: bool = NOTSET,
        retries: int | None = NOTSET,
        retry_delay: timedelta | float = NOTSET,
        retry_exponential_backoff: bool | float = False,
        max_retry_delay: timedelta | float | None = None,
        start_date: datetime | str | None = None,
        end_date: datetime | str | None = None,
        depends_on_past: bool = False,
        ignore_first_depends_on_past: bool | None = None,
        wait_for_past_depends_before_skipping: bool = False,
        wait_for_downstream: bool = False,
        dag: "DAG | None" = None,
        params: Mapping[str, Any] | None = None,
        default_args: Mapping[str, Any] | None = None,
        priority_weight: int = 1,
        weight_rule: str = NOTSET,
        queue: str = NOTSET,
        pool: str | None = None,
        pool_slots: int = 1,
        sla: timedelta | None = None,
        execution_timeout: timedelta | None = NOTSET,
        on_execute_callback: Callbacks = None,
        on_failure_callback: Callbacks = None,
        on_success_callback: Callbacks = None,
        on_retry_callback: Callbacks = None,
        on_skipped_callback: Callbacks = None,
        pre_execute: Callback | None = None,
        post_execute: Callable[[Any, Any], object] | None = None,
        trigger_rule: str = TriggerRule.ALL_SUCCESS,
        resources: Mapping[str, Any] | None = None,
        run_as_user: str | None = None,
        task_concurrency: int | None = None,
        map_index_template: str | None = None,
        max_active_tis_per_dag: int | None = None,
        max_active_tis_per_dagrun: int | None = None,
        executor: str | None = None,
        executor_config: Mapping[str, Any] | None = None,
        do_xcom_push: bool = True,
        multiple_outputs: bool = False,
        inlets: Any = None,
        outlets: Any = None,
        task_group: "TaskGroup | None" = None,
        doc: str | None = None,
        doc_md: str | None = None,
        doc_json: str | None = None,
        doc_yaml: str | None = None,
        doc_rst: str | None = None,
        task_display_name: str | None = None,
        logger_name: str | None = None,
        allow_nested_operators: bool = True,
        render_template_as_native_obj: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        site = site_defaults(port.settings())
        dag = dag or (task_group and task_group.dag) or scope.current_dag()
        self.task_group = group = task_group or scope.current_group(dag)
        validate_key(task_id)
        self.task_id = scope.unmapped_ids[-1] if scope.unmapped_ids else group.child_id(task_id) if group else task_id
        self.mapped_group = group.mapped_group if group else None
        self.mapped_length = self.mapped_group.expansion.length if self.mapped_group else None
        self.upstream_task_ids: set[str] = set()
        self.downstream_task_ids: set[str] = set()

        self.owner = site.owner if owner is NOTSET else owner
        self.email = email
        self.email_on_retry = site.email_on_retry if email_on_retry is NOTSET else email_on_retry
        self.email_on_failure = site.email_on_failure if email_on_failure is NOTSET else email_on_failure
        self.retries = site.retries if retries is NOTSET else int(retries or 0)
        self.retry_delay = site.retry_delay if retry_delay is NOTSET else as_timedelta(retry_delay or 0)
        self.retry_exponential_backoff = retry_exponential_backoff
        self.max_retry_delay = None if max_retry_delay is None else as_timedelta(max_retry_delay)
        self.execution_timeout = site.execution_timeout if execution_timeout is NOTSET else execution_timeout
        self.start_date = timezone.convert_to_utc(as_datetime(start_date, dag)) if start_date else None
        self.end_date = timezone.convert_to_utc(as_datetime(end_date, dag)) if end_date else None
        self.sla = sla

        self.trigger_rule = trigger_rule if type(trigger_rule) is TriggerRule else as_trigger_rule(trigger_rule)
        self.depends_on_past = depends_on_past or wait_for_downstream
        self.ignore_first_depends_on_past = ignore_first_depends_on_past
        self.wait_for_past_depends_before_skipping = wait_for_past_depends_before_skipping
        self.wait_for_downstream = wait_for_downstream

        self.priority_weight = priority_weight
        self.weight_rule = site.weight_rule if weight_rule is NOTSET else weight_rule
        self.queue = site.queue if queue is NOTSET else queue
        self.pool, self.pool_slots = pool or DEFAULT_POOL, pool_slots
        self.max_active_tis_per_dag = max_active_tis_per_dag if task_concurrency is None else task_concurrency
        self.max_active_tis_per_dagrun = max_active_tis_per_dagrun
        self.resources, self.run_as_user = resources, run_as_user
        self.executor, self.executor_config = executor, executor_config or {}

        self.on_execute_callback, self.on_skipped_callback = on_execute_callback, on_skipped_callback
        self.on_success_callback, self.on_failure_callback = on_success_callback, on_failure_callback
        self.on_retry_callback = on_retry_callback
        self._pre_execute_hook, self._post_execute_hook = pre_execute, post_execute

        self.do_xcom_push = kwargs.pop("xcom_push", False) or do_xcom_push  # the first is its name in Airflow 1.10
        self.multiple_outputs = multiple_outputs
        self.inlets, self.outlets = as_list(inlets), as_list(outlets)
        self.map_index_template = map_index_template
        self.render_template_as_native_obj = render_template_as_native_obj
        self.doc, self.doc_md, self.doc_json, self.doc_yaml, self.doc_rst = doc, doc_md, doc_json, doc_yaml, doc_rst
        self._task_display_name, self._logger_name = task_display_name, logger_name
        self.allow_nested_operators = allow_nested_operators

        self.params: Any = ParamsDict(dag.params if dag else None)
        for more in (default_args and default_args.get("params"), params):
            if more:
                self.params.update(more)
        kwargs.pop("provide_context", None)
        # Airflow 1.10 let these pass and later versions do not, so the verdict waits until the file's era is known.
        self._unknown_arguments = (sorted(kwargs), scope.users_place()) if kwargs else None
        if group and not scope.unmapped_ids:
            group.dag.add_task(self)

    # What subclasses define

    def execute(self, context: Any) -> Any:
        raise NotImplementedError(f"{self.task_type} does not define execute.")

    def pre_execute(self, context: Any) -> None:
        if self._pre_execute_hook:
            self._pre_execute_hook(context)

    def post_execute(self, context: Any, result: Any = None) -> None:
        if self._post_execute_hook:
            self._post_execute_hook(context, result)

    def on_kill(self) -> None:
        """Called when the task times out or is stopped, to end what it has started elsewhere."""

    def prepare_template(self) -> None:
        """Called before the template fields are rendered."""

    # Its place in the DAG

    @property
    def dag(self) -> "DAG":
        if self._dag is None:
            raise AirflowException(f"Task {self.task_id!r} is in no DAG yet.")
        return self._dag

    @dag.setter
    def dag(self, dag: "DAG") -> None:
        dag.add_task(self)

    def has_dag(self) -> bool:
        return self._dag is not None

    def get_dag(self) -> "DAG | None":
        return self._dag

    @property
    def dag_id(self) -> str:
        return self._dag.dag_id if self._dag else f"adhoc_{self.owner}"

    @property
    def node_id(self) -> str:
        return self.task_id

    @property
    def label(self) -> str:
        prefix = self.task_group.child_id("") if self.task_group else ""
        return self._task_display_name or self.task_id.removeprefix(prefix)

    @property
    def task_display_name(self) -> str:
        return self._task_display_name or self.task_id

    @property
    def task_type(self) -> str:
        return type(self).__name__

    @property
    def operator_name(self) -> str:
        return getattr(self, "custom_operator_name", None) or self.task_type

    @property
    def roots(self) -> list[Self]:
        return [self]

    leaves = roots

    @property
    def output(self) -> XComArg:
        return XComArg(self)

    @property
    def upstream_list(self) -> list["BaseOperator"]:
        return self.get_direct_relatives(upstream=True)

    @property
    def downstream_list(self) -> list["BaseOperator"]:
        return self.get_direct_relatives(upstream=False)

    def get_direct_relative_ids(self, upstream: bool = False) -> set[str]:
        return self.upstream_task_ids if upstream else self.downstream_task_ids

    def get_direct_relatives(self, upstream: bool = False) -> list["BaseOperator"]:
        return [self.dag.task_dict[task_id] for task_id in sorted(self.get_direct_relative_ids(upstream))]

    def get_flat_relative_ids(self, upstream: bool = False) -> set[str]:
        found: set[str] = set()
        frontier = set(self.get_direct_relative_ids(upstream))
        while frontier:
            found |= frontier
            tasks = (self.dag.task_dict[task_id] for task_id in frontier)
            frontier = {other for task in tasks for other in task.get_direct_relative_ids(upstream)} - found
        return found

    def get_flat_relatives(self, upstream: bool = False) -> list["BaseOperator"]:
        return [self.dag.task_dict[task_id] for task_id in sorted(self.get_flat_relative_ids(upstream))]

    def get_closest_mapped_task_group(self) -> "TaskGroup | None":
        return self.mapped_group

    def add_inlets(self, inlets: Iterable[Any]) -> None:
        self.inlets.extend(inlets)

    def add_outlets(self, outlets: Iterable[Any]) -> None:
        self.outlets.extend(outlets)

    def get_inlet_defs(self) -> list[Any]:
        return self.inlets

    def get_outlet_defs(self) -> list[Any]:
        return self.outlets

    def set_xcomargs_dependencies(self) -> None:
        """A task comes after those whose outputs its template fields hold."""
        for name in self.template_fields:
            if (value := getattr(self, name, None)) is not None:
                for output in outputs_in(value, {id(self)}):
                    self.set_upstream(output)

    # Templates

    def get_template_env(self, dag: "DAG | None" = None) -> jinja2.Environment:
        dag = dag or self._dag
        return dag.get_template_env(native=self.render_template_as_native_obj) if dag else make_environment()

    def render_template_fields(self, context: Any, jinja_env: jinja2.Environment | None = None) -> None:
        self._do_render_template_fields(self, self.template_fields, context, jinja_env, set())

    def render_template(
        self, content: Any, context: Any, jinja_env: jinja2.Environment | None = None, seen_oids: Any = None
    ) -> Any:
        return self._renderer(context, jinja_env).render(content)

    def _do_render_template_fields(
        self, parent: Any, template_fields: Iterable[str], context: Any, jinja_env: Any, seen_oids: Any
    ) -> None:
        self._renderer(context, jinja_env).render_fields(parent, template_fields)

    def _renderer(self, context: Any, environment: jinja2.Environment | None) -> Renderer:
        dag, native = self._dag, self.render_template_as_native_obj
        customised = dag and (dag.jinja_environment_kwargs or dag.render_template_as_native_obj)
        overridden = type(self).get_template_env is not BaseOperator.get_template_env
        return Renderer(
            getattr(context, "with_every_key", context),
            (lambda: environment) if environment else self.get_template_env,
            as_list(self.template_ext),
            plain_syntax=not (environment or native or customised or overridden),
            is_text=self._is_text_despite_extension,
            verbatim=self.verbatim,
            pieces=dag.template_pieces if dag else None,
        )

    def _is_text_despite_extension(self, value: str) -> bool:
        return False

    # While it runs

    @staticmethod
    def xcom_push(context: Any, key: str, value: Any, execution_date: datetime | None = None) -> None:
        context["ti"].xcom_push(key, value)

    @staticmethod
    def xcom_pull(
        context: Any,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str = RETURN_KEY,
        include_prior_dates: bool = False,
    ) -> Any:
        return context["ti"].xcom_pull(task_ids, dag_id, key, include_prior_dates)

    def defer(
        self,
        *,
        trigger: Any,
        method_name: str,
        kwargs: dict[str, Any] | None = None,
        timeout: timedelta | float | None = None,
    ) -> NoReturn:
        raise TaskDeferred(trigger=trigger, method_name=method_name, kwargs=kwargs, timeout=timeout)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        arguments = next_kwargs or {}
        if next_method == "__fail__":
            error = TaskDeferralTimeout if arguments.get("timed_out") else TaskDeferralError
            raise error(arguments.get("error", "The trigger failed."))
        return getattr(self, next_method)(context, **arguments)

    def prepare_for_execution(self) -> Self:
        return copy.copy(self)

    def dry_run(self) -> None:
        for name in self.template_fields:
            self.log.info("%s: %s", name, getattr(self, name))

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        from slipstream.sdk.mapped import OperatorPartial

        return OperatorPartial(cls, kwargs)

    def unmap(self, context: Mapping[str, Any]) -> "BaseOperator":
        """The operator that runs this instance."""
        return self

    # Setup and teardown

    def as_setup(self) -> Self:
        self.is_setup = True
        return self

    def as_teardown(self, *, setups: Any = None, on_failure_fail_dagrun: bool | None = None) -> Self:
        self.is_teardown, self.trigger_rule = True, TriggerRule.ALL_DONE_SETUP_SUCCESS
        if on_failure_fail_dagrun is not None:
            self.on_failure_fail_dagrun = on_failure_fail_dagrun
        for setup in as_list(setups):
            setup.as_setup().set_downstream(self)
        return self

    def __enter__(self) -> SetupScope:
        self._scope = SetupScope([self])
        return self._scope

    def __exit__(self, *details: object) -> None:
        self._scope.__exit__(*details)

    def _constructed(self) -> None:
        if "downstream_task_ids" not in self.__dict__:
            raise AirflowException(f"{self.task_type}.__init__ must call super().__init__(**kwargs).")
        if isinstance(self.template_fields, str):  # a one-item tuple that lacks its comma
            self.template_fields = [self.template_fields]
        if self.start_from_trigger and self.start_trigger_args:
            vars(self)["execute"] = _start_trigger
        if not scope.unmapped_ids:
            self.set_xcomargs_dependencies()

    def __repr__(self) -> str:
        return f"<Task({self.task_type}): {getattr(self, 'task_id', '?')}>"


class BaseOperatorLink:
    """A link from a task to a page elsewhere."""

    name: str
    operators: list[type[BaseOperator]] = []

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        raise NotImplementedError


def _start_trigger(context: Any) -> NoReturn:
    """In place of `execute`, which Airflow passes over for a task that starts from its trigger."""
    task = context["task"]
    start = task.start_trigger_args
    arguments = {
        name: task.render_template(value, context) if name in task.template_fields else value
        for name, value in (start.trigger_kwargs or {}).items()
    }
    trigger = import_string(start.trigger_cls)(**arguments)
    raise TaskDeferred(trigger=trigger, method_name=start.next_method, kwargs=start.next_kwargs, timeout=start.timeout)


def as_timedelta(value: timedelta | float) -> timedelta:
    return value if isinstance(value, timedelta) else timedelta(seconds=float(value))


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | frozenset) else [value] if value else []


def as_datetime(value: datetime | str, dag: "DAG | None") -> datetime:
    if isinstance(value, str):
        return timezone.parse(value, dag.timezone if dag else None)
    if not isinstance(value, datetime):
        raise AirflowException(f"A start_date or end_date must be a datetime, not {value!r}.")
    return value


def as_trigger_rule(value: str) -> TriggerRule:
    if not TriggerRule.is_valid(value):
        raise AirflowException(f"There is no trigger rule {value!r}.{did_you_mean(str(value), TriggerRule)}")
    return TriggerRule(value)
