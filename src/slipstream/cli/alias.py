"""`slipstream alias`. The package declares no `airflow` command, since installing it would overwrite a real one."""

import os
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import click

from slipstream.cli.output import note
from slipstream.model.errors import ConflictError

_MARK = "# Written by `slipstream alias`."


@click.command()
@click.option("--folder", type=click.Path(file_okay=False, exists=True, path_type=Path), help="Where to put it.")
@click.option("--remove", is_flag=True, help="Remove it again.")
def alias(folder: Path | None, remove: bool) -> None:
    """Install the `airflow` command as another name for this one, beside it unless --folder is given."""
    script = Path(sys.argv[0])
    folder = folder or (script.parent if script.name == "slipstream" else Path(sysconfig.get_path("scripts")))
    target = folder.absolute() / "airflow"
    on_path = shutil.which("airflow")
    for existing in [target] if remove or not on_path else [target, Path(on_path)]:
        if os.path.lexists(existing) and not _is_ours(existing):
            raise ConflictError(f"{existing} belongs to another program, probably Airflow itself. It is left as it is.")
    if remove:
        target.unlink(missing_ok=True)
        click.echo(f"{target} is removed.")
        return
    target.write_text(f'#!/bin/sh\n{_MARK}\nexec {shlex.quote(sys.executable)} -P -m slipstream "$@"\n')
    target.chmod(0o755)
    click.echo(f"{target} now runs Slipstream.")
    if not shutil.which("airflow"):
        note(f"{target.parent} is not on your PATH.")


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(200)
