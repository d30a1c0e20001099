"""Callbacks that have template fields."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jinja2

from slipstream.sdk.log import LoggingMixin
from slipstream.sdk.templates import Renderer, make_environment

_SLA_ARGUMENTS = ("dag", "task_list", "blocking_task_list", "slas", "blocking_tis")


class BaseNotifier(LoggingMixin):
    template_fields: Sequence[str] = ()
    template_ext: Sequence[str] = ()
    context: Any = None  # for one that is awaited

    def __init__(self, context: Any = None) -> None:
        super().__init__()
        self.context = context or {}

    def notify(self, context: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define notify.")

    async def async_notify(self, context: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define async_notify.")

    def __call__(self, *args: Any) -> None:
        context = args[0] if len(args) == 1 else dict(zip(_SLA_ARGUMENTS, args, strict=False))
        with self._rendered(context):
            self.notify(context)

    def __await__(self) -> Generator[Any, None, None]:
        context = self.context or {}
        with self._rendered(context):
            yield from self.async_notify(context).__await__()

    def get_template_env(self, dag: Any = None) -> jinja2.Environment:
        environment: jinja2.Environment = dag.get_template_env(native=False) if dag else make_environment()
        return environment

    def render_template_fields(self, context: Any, jinja_env: jinja2.Environment | None = None) -> None:
        self._do_render_template_fields(self, self.template_fields, context, jinja_env, set())

    def render_template(self, content: Any, context: Any, jinja_env: jinja2.Environment | None = None) -> Any:
        return self._renderer(context, jinja_env).render(content)

    def _do_render_template_fields(
        self, parent: Any, template_fields: Iterable[str], context: Any, jinja_env: Any, seen_oids: Any
    ) -> None:
        self._renderer(context, jinja_env).render_fields(parent, template_fields)

    def _renderer(self, context: Any, given: jinja2.Environment | None) -> Renderer:
        environment = given or self.get_template_env(context.get("dag"))
        return Renderer(getattr(context, "with_every_key", context), lambda: environment, self.template_ext)

    @contextmanager
    def _rendered(self, context: Any) -> Iterator[None]:
        """The templates are put back afterwards, since one notifier often serves every task of a DAG."""
        templates = {name: getattr(self, name) for name in self.template_fields}
        context.update(templates)  # one field may refer to another
        try:
            self.render_template_fields(context)
            yield
        finally:
            for name, template in templates.items():
                setattr(self, name, template)
