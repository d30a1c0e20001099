"""What every `@task` decorator is made of, providers' too."""

import ast
import functools
import inspect
import textwrap
import typing
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

from slipstream.model.errors import did_you_mean
from slipstream.sdk import scope
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.callables import determine_kwargs
from slipstream.sdk.context import KNOWN_CONTEXT_KEYS
from slipstream.sdk.default_args import merged_default_args
from slipstream.sdk.expansion import Expansion
from slipstream.sdk.mapped import MappedOperator, refuse_overlap
from slipstream.sdk.task_group import unused_id
from slipstream.sdk.xcom_arg import XComArg

Function = Callable[..., Any]
TaskDecorator = Function


class DecoratedOperator(BaseOperator):
    """Listed before a real operator in a class's bases, it hands that operator the decorated function."""

    template_fields: Sequence[str] = ("op_args", "op_kwargs")
    template_fields_renderers = {"op_args": "py", "op_kwargs": "py"}

    def __init__(
        self,
        *,
        python_callable: Function,
        task_id: str,
        op_args: Collection[Any] | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        kwargs_to_upstream: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.python_callable, self.op_args, self.op_kwargs = python_callable, op_args or (), op_kwargs or {}
        super().__init__(task_id=task_id, **(kwargs_to_upstream or {}), **kwargs)

    def determine_kwargs(self, context: Mapping[str, Any]) -> Mapping[str, Any]:
        return determine_kwargs(self.python_callable, self.op_args, context)

    def get_python_source(self) -> str:
        """The function's source without the decorators that made it a task, to be run in another interpreter."""
        tree = ast.parse(textwrap.dedent(inspect.getsource(self.python_callable)))
        function = tree.body[0]
        assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
        names = [ast.unparse(each).partition("(")[0].split(".") for each in function.decorator_list]
        ours = [index for index, name in enumerate(names) if {"task", "setup", "teardown"} & set(name)]
        del function.decorator_list[: max(ours, default=-1) + 1]
        return ast.unparse(tree) + "\n"


class Decorated:
    """A function, with the options for what each call of it makes, and the arguments that `partial` has fixed."""

    def __init__(self, function: Function, options: Mapping[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self.function, self.kwargs = function, dict(options)
        self._fixed: dict[str, Any] = {}
        self._signature = inspect.signature(function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def override(self, **options: Any) -> Self:
        return self._changed(kwargs=self.kwargs | options)

    def partial(self, **fixed: Any) -> Self:
        self._check_names(fixed)
        refuse_overlap(self._fixed, fixed)
        return self._changed(_fixed=self._fixed | fixed)

    def expand(self, **mapped: Any) -> Any:
        self._check_names(mapped)
        refuse_overlap(self._fixed, mapped)
        return self._expand(Expansion(mapped, as_dicts=False), list(mapped), strict=True)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> Any:
        names = [name for name in self._signature.parameters if name not in self._fixed]
        return self._expand(Expansion(kwargs, as_dicts=True), names, strict=strict)

    def _expand(self, expansion: Expansion, names: list[str], *, strict: bool) -> Any:
        raise NotImplementedError

    def _changed(self, **attributes: Any) -> Self:
        changed = type(self).__new__(type(self))
        vars(changed).update(vars(self), **attributes)
        return changed

    def _check_names(self, arguments: Mapping[str, Any]) -> None:
        parameters = self._signature.parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            for name in sorted(arguments.keys() - parameters.keys()):
                raise TypeError(f"{self.function.__name__}() takes no argument {name}.{did_you_mean(name, parameters)}")


class DecoratedTask(Decorated):
    def __init__(self, function: Function, options: Mapping[str, Any], operator_class: type[BaseOperator]) -> None:
        super().__init__(function, {"task_id": getattr(function, "__name__", None), **options})
        self.operator_class = operator_class
        self.is_setup = self.is_teardown = self.on_failure_fail_dagrun = False
        if self.kwargs.get("multiple_outputs") is None:
            self.kwargs["multiple_outputs"] = _returns_mapping(function)
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        parameters = [each for each in self._signature.parameters.values() if each.kind not in variadic]
        # Those that the context fills in need not be given.
        self._required = {each.name for each in parameters if each.default is each.empty} - KNOWN_CONTEXT_KEYS

    def __call__(self, *args: Any, **kwargs: Any) -> XComArg:
        options = self._options()
        given = self._signature.bind_partial(*args, **(kwargs := self._fixed | kwargs)).arguments
        kwargs = self._from_default_args(options, given) | kwargs
        if missing := self._required.difference(given, kwargs):
            raise TypeError(f"{self.function.__name__}() is missing {', '.join(map(repr, sorted(missing)))}.")
        return self._finish(self.operator_class(op_args=args, op_kwargs=kwargs, **options))

    def _expand(self, expansion: Expansion, names: list[str], *, strict: bool) -> XComArg:
        options = self._options()
        defaults = self._from_default_args(options, ())

        def combine(fixed: dict[str, Any], mapped: dict[str, Any]) -> dict[str, Any]:
            if strict:
                refuse_overlap(self._fixed, mapped)
            return {**fixed, "op_kwargs": defaults | self._fixed | mapped}

        return self._finish(
            MappedOperator(self.operator_class, {**options, "op_kwargs": self._fixed}, expansion, combine)
        )

    def _options(self) -> dict[str, Any]:
        options = {"python_callable": self.function, **self.kwargs}
        options["task_id"] = get_unique_task_id(options["task_id"], options.get("dag"), options.get("task_group"))
        return options

    def _from_default_args(self, options: Mapping[str, Any], given: Collection[str]) -> dict[str, Any]:
        """As in Airflow, default_args also reach the function's own parameters."""
        defaults = merged_default_args(options)
        return {
            name: defaults[name]
            for name in self._signature.parameters
            if name in defaults and name not in (*given, "params")
        }

    def _finish(self, operator: BaseOperator) -> XComArg:
        operator.doc_md = operator.doc_md or inspect.getdoc(self.function)
        if self.is_setup:
            operator.as_setup()
        if self.is_teardown:
            operator.as_teardown(on_failure_fail_dagrun=self.on_failure_fail_dagrun)
        return operator.output


def task_decorator_factory(
    python_callable: Function | None = None, *, decorated_operator_class: type[BaseOperator], **options: Any
) -> Any:
    if python_callable is None:
        return lambda function: DecoratedTask(function, options, decorated_operator_class)
    if not callable(python_callable):
        raise TypeError(f"@task takes its options by keyword, as in @task(task_id={python_callable!r}).")
    return DecoratedTask(python_callable, options, decorated_operator_class)


def get_unique_task_id(task_id: str, dag: Any = None, task_group: Any = None) -> str:
    group = task_group or scope.current_group(dag or scope.current_dag())
    return unused_id(task_id, group, group.dag.used_ids) if group else task_id


def is_async_callable(function: Any) -> bool:
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(inspect.unwrap(function))


class KeywordParameters(dict[str, Any]):
    @classmethod
    def determine(cls, func: Function, args: Collection[Any], kwargs: Mapping[str, Any]) -> Self:
        return cls(determine_kwargs(func, args, kwargs))

    def unpacking(self) -> Mapping[str, Any]:
        return self

    serializing = unpacking


def _returns_mapping(function: Function) -> bool:
    annotation = getattr(function, "__annotations__", {}).get("return")
    if isinstance(annotation, str):
        try:
            annotation = eval(annotation, inspect.unwrap(function).__globals__)  # as typing.get_type_hints does
        except Exception:  # a name that is imported only for type checkers
            return False
    kind = typing.get_origin(annotation) or annotation
    return isinstance(kind, type) and issubclass(kind, Mapping)
