"""@dag, @task, @task_group, @setup, @teardown and @asset."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from slipstream.sdk import scope
from slipstream.sdk.assets import Asset, BaseAsset
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.dag import DAG
from slipstream.sdk.decorator_base import Decorated, DecoratedOperator, DecoratedTask, Function, task_decorator_factory
from slipstream.sdk.exceptions import AirflowSkipException, UnsupportedFeature
from slipstream.sdk.expansion import Expansion, MappedArgument
from slipstream.sdk.helpers import import_string
from slipstream.sdk.operators.bash import BashOperator
from slipstream.sdk.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
from slipstream.sdk.sensors.python import PythonSensor
from slipstream.sdk.task_group import TaskGroup
from slipstream.sdk.xcom_arg import outputs_in

__all__ = ["asset", "dag", "setup", "task", "task_group", "teardown"]

_ELSEWHERE = ("virtualenv", "external_python", "branch_virtualenv", "branch_external_python")


class _PythonDecoratedOperator(PythonOperator):
    custom_operator_name = "@task"


class _BranchPythonDecoratedOperator(BranchPythonOperator):
    custom_operator_name = "@task.branch"


class _ShortCircuitDecoratedOperator(ShortCircuitOperator):
    custom_operator_name = "@task.short_circuit"


class DecoratedSensorOperator(PythonSensor):
    custom_operator_name = "@task.sensor"


class _BashDecoratedOperator(DecoratedOperator, BashOperator):
    custom_operator_name = "@task.bash"
    template_fields: Sequence[str] = ("op_args", "op_kwargs", "env", "cwd")

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(bash_command="", **kwargs)

    def execute(self, context: Any) -> Any:
        context.update(self.op_kwargs)
        command = self.python_callable(*self.op_args, **self.determine_kwargs(context))
        if not isinstance(command, str) or not command.strip():
            raise TypeError(f"A @task.bash function must return the command as text, not {command!r}.")
        self.bash_command = self.render_template(command, context)
        return super().execute(context)


def _decorator_for(operator: type[BaseOperator]) -> Any:
    return staticmethod(functools.partial(task_decorator_factory, decorated_operator_class=operator))


def _conditional(*, runs_if: bool) -> Any:
    def decorator(condition: Callable[[Any], object], skip_message: str | None = None) -> Function:
        def decorate(decorated: DecoratedTask) -> DecoratedTask:
            if not isinstance(decorated, DecoratedTask):
                raise TypeError("@task.run_if and @task.skip_if go above a @task.")
            earlier = decorated.kwargs.get("pre_execute")

            def check(context: Any) -> None:
                if earlier:
                    earlier(context)
                if bool(condition(context)) != runs_if:
                    raise AirflowSkipException(skip_message or f"Skipped by its {'run_if' if runs_if else 'skip_if'}.")

            return decorated.override(pre_execute=check)

        return decorate

    return staticmethod(decorator)


class TaskDecoratorCollection:
    python = __call__ = _decorator_for(_PythonDecoratedOperator)
    branch = _decorator_for(_BranchPythonDecoratedOperator)
    short_circuit = _decorator_for(_ShortCircuitDecoratedOperator)
    sensor = _decorator_for(DecoratedSensorOperator)
    bash = _decorator_for(_BashDecoratedOperator)
    run_if, skip_if = _conditional(runs_if=True), _conditional(runs_if=False)

    def __getattr__(self, name: str) -> Any:
        if name in _ELSEWHERE:
            return import_string(f"slipstream.sdk.operators.virtualenv.{name}_task")
        if not name.startswith("_"):
            from slipstream.sdk.providers.manager import task_decorators

            if path := task_decorators().get(name):
                return import_string(path)
        raise AttributeError(f"There is no @task.{name}. If a provider has it, run `slipstream providers install`.")


task = TaskDecoratorCollection()
python_task, branch_task, short_circuit_task = task.python, task.branch, task.short_circuit
sensor_task, bash_task = task.sensor, task.bash


def setup(function: Function) -> DecoratedTask:
    decorated: DecoratedTask = function if isinstance(function, DecoratedTask) else task(function)
    decorated.is_setup = True
    return decorated


def teardown(function: Function | None = None, *, on_failure_fail_dagrun: bool = False) -> Any:
    if function is None:
        return functools.partial(teardown, on_failure_fail_dagrun=on_failure_fail_dagrun)
    decorated = function if isinstance(function, DecoratedTask) else task(function)
    decorated.is_teardown, decorated.on_failure_fail_dagrun = True, on_failure_fail_dagrun
    return decorated


class _DecoratedGroup(Decorated):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self._group() as group:
            result = self.function(*args, **self._fixed, **kwargs)
        return group if result is None else result

    def _expand(self, expansion: Expansion, names: list[str], *, strict: bool) -> Any:
        with self._group() as group:
            if group.mapped_group:
                _nest(group, expansion, group.mapped_group)
            group.expansion, group.mapped_group = expansion, group
            result = self.function(**self._fixed, **{name: MappedArgument(expansion, name) for name in names})
        for output in outputs_in(expansion.given, set()):
            group.set_upstream(output)
        return group if result is None else result

    def _group(self) -> TaskGroup:
        defaults = {"group_id": self.function.__name__, "tooltip": self.function.__doc__ or ""}
        return TaskGroup(**{**defaults, "add_suffix_on_collision": True, **self.kwargs})


def _nest(group: TaskGroup, expansion: Expansion, outer: TaskGroup) -> None:
    for source in (task for output in outputs_in(expansion.given, set()) for task in output.roots):
        if outer.mapped_group_shared_with(source):
            raise UnsupportedFeature(
                f"The group {group.group_id!r} is mapped over the result of {source.task_id!r}, which differs for each "
                "instance of the mapped group around both. Map it over a list, or over a task outside that group."
            )
    expansion.nest_in(outer.expansion)


def task_group(python_callable: Function | str | None = None, **options: Any) -> Any:
    if callable(python_callable):
        return _DecoratedGroup(python_callable, options)
    named = {"group_id": python_callable} if python_callable else {}
    return lambda function: _DecoratedGroup(function, named | options)


def dag(dag_id: Function | str = "", *positional: Any, **options: Any) -> Any:
    """The function's arguments become the DAG's params."""
    if callable(dag_id):
        return dag()(dag_id)

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> DAG:
            arguments = inspect.signature(function).bind(*args, **kwargs)
            arguments.apply_defaults()
            with _dag_of(function, dag_id, *positional, **options) as made:
                function(**{name: made.param(name, value) for name, value in arguments.arguments.items()})
            return made

        return make

    return decorate


class _AssetDecorator:
    """Each decorated function is an asset, and a DAG with the one task that updates it."""

    def __call__(
        self, *, name: str | None = None, uri: Any = None, dag_id: str | None = None, **options: Any
    ) -> Callable[[Function], Asset]:
        own = {key: options.pop(key) for key in ("group", "extra", "watchers") if key in options}

        def decorate(function: Function) -> Asset:
            made = Asset(name or function.__name__, uri, **own)
            _produce(function, [made], dag_id or made.name, options)
            return made

        return decorate

    def multi(self, *, outlets: Sequence[BaseAsset], dag_id: str | None = None, **options: Any) -> Function:
        return lambda function: _produce(function, outlets, dag_id or function.__name__, options)


asset = _AssetDecorator()


def _produce(function: Function, outlets: Sequence[BaseAsset], dag_id: str, options: Mapping[str, Any]) -> BaseAsset:
    """The function's parameters are `self`, `context`, and the names of the assets that it reads."""
    source = function.function if isinstance(function, DecoratedTask) else function
    parameters = inspect.signature(source).parameters.values()
    names = [each.name for each in parameters if each.default is each.empty and each.kind is not each.VAR_KEYWORD]
    inlets = {name: Asset.ref(name=name) for name in names if name not in ("self", "context")}

    @functools.wraps(source, assigned=("__name__", "__doc__"))
    def run() -> Any:
        from slipstream.sdk.context import get_current_context

        known = {"self": outlets[0], "context": get_current_context(), **inlets}
        return source(**{name: known[name] for name in names})

    del run.__wrapped__
    decorated = function._changed(function=run, _required=set()) if isinstance(function, DecoratedTask) else task(run)
    with _dag_of(source, dag_id, **options):
        decorated.override(inlets=list(inlets.values()), outlets=list(outlets))()
    return functools.reduce(BaseAsset.__and__, outlets)


def _dag_of(function: Function, dag_id: str, *positional: Any, **options: Any) -> DAG:
    made = DAG(dag_id or function.__name__, *positional, **options)
    made.doc_md = made.doc_md or inspect.getdoc(function)
    made.place = scope.Place(function.__code__.co_filename, function.__code__.co_firstlineno)
    return made
