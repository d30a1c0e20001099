"""The operator that runs a Bash command."""

import os
import shutil
import tempfile
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from slipstream.sdk import port
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.context import context_to_airflow_vars
from slipstream.sdk.exceptions import AirflowException, AirflowSkipException
from slipstream.sdk.notset import NOTSET
from slipstream.sdk.subprocess_hook import SubprocessHook, SubprocessResult

_LONGEST_ARGUMENT = 100_000  # Linux takes no argument of 128 KiB or more
_SHELL_WORDS = frozenset({"bash", "sh", "zsh", "source", "."})


class BashOperator(BaseOperator):
    template_fields: Sequence[str] = ("bash_command", "env", "cwd")
    template_fields_renderers = {"bash_command": "bash", "env": "json"}
    template_ext: Sequence[str] = (".sh", ".bash")
    ui_color = "#f0ede4"

    def __init__(
        self,
        *,
        bash_command: str,
        env: Mapping[str, str] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_exit_code: int | None = NOTSET,
        skip_on_exit_code: int | Container[int] | None = 99,
        cwd: str | None = None,
        output_processor: Callable[[str], Any] = lambda output: output,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command, self.env, self.append_env, self.cwd = bash_command, env, append_env, cwd
        self.output_encoding, self.output_processor = output_encoding, output_processor
        codes = skip_on_exit_code if skip_exit_code is NOTSET else skip_exit_code
        self.skip_on_exit_code: Container[int] = [codes] if isinstance(codes, int) else codes or []

    @cached_property
    def subprocess_hook(self) -> SubprocessHook:
        return SubprocessHook()

    def get_env(self, context: Any) -> dict[str, str]:
        inherited = os.environ if self.env is None or self.append_env else {}
        own = {name: value if isinstance(value, str) else str(value) for name, value in (self.env or {}).items()}
        return {**inherited, **own, **context_to_airflow_vars(context, in_env_var_format=True)}

    def execute(self, context: Any) -> Any:
        if self.cwd is not None and not Path(self.cwd).is_dir():
            raise AirflowException(f"The cwd {str(self.cwd)!r} is not a folder.")
        self.log.info("Running: %s", self.bash_command)
        result = self._run(str(self.bash_command), self.get_env(context))
        if result.exit_code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The command exited with status {result.exit_code}.")
        if result.exit_code < 0:
            raise AirflowException(f"The command was killed by signal {-result.exit_code}.")
        if result.exit_code:
            raise AirflowException(f"The command exited with status {result.exit_code}.")
        return self.output_processor(result.output)

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()
        self.subprocess_hook.await_end(port.settings().number("core", "killed_task_cleanup_time") / 2)

    def _run(self, command: str, env: dict[str, str]) -> SubprocessResult:
        bash, hook = shutil.which("bash") or "bash", self.subprocess_hook
        if len(command.encode()) < _LONGEST_ARGUMENT:
            return hook.run_command([bash, "-c", command], env, self.output_encoding, self.cwd)
        with tempfile.NamedTemporaryFile(suffix=".sh", buffering=0) as script:
            script.write(command.encode())
            return hook.run_command([bash, script.name], env, self.output_encoding, self.cwd)

    def _is_text_despite_extension(self, value: str) -> bool:
        """A command that ends by naming a script to run. Airflow fails on these, unless a space follows."""
        *before, last = value.split()
        return "/" in last or "}}" in value or not _SHELL_WORDS.isdisjoint(before) or bool(shutil.which(last))
