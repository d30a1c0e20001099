"""The sensor that runs a Bash command."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from slipstream.sdk.exceptions import AirflowFailException
from slipstream.sdk.sensors.base import BaseSensorOperator
from slipstream.sdk.subprocess_hook import SubprocessHook


class BashSensor(BaseSensorOperator):
    """Waits for exit status 0. With `retry_exit_code`, any third status fails the task."""

    template_fields: Sequence[str] = ("bash_command", "env")

    def __init__(
        self,
        *,
        bash_command: str,
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        retry_exit_code: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command, self.env = bash_command, env
        self.output_encoding, self.retry_exit_code = output_encoding, retry_exit_code

    def poke(self, context: Any) -> bool:
        self.log.info("Running: %s", self.bash_command)
        with tempfile.TemporaryDirectory(prefix="airflowtmp") as folder:
            script = Path(folder, "poke.sh")
            script.write_text(self.bash_command, encoding="utf-8")
            command = [shutil.which("bash") or "bash", str(script)]
            status = SubprocessHook().run_command(command, self.env, self.output_encoding, folder).exit_code
        if status and self.retry_exit_code not in (None, status):
            raise AirflowFailException(f"The command exited with status {status}, which is not its retry_exit_code.")
        return status == 0
