"""Importing from Airflow for the web server, which itself must not decode what Airflow has stored."""

import subprocess
import sys
from collections.abc import Sequence

import msgspec

from slipstream.actions import audit
from slipstream.model.errors import UserError
from slipstream.model.import_report import ImportReport
from slipstream.model.sizes import check_name


def import_own_airflow(dag_patterns: Sequence[str], *, dry_run: bool, start: bool) -> ImportReport:
    """Only the Airflow in this installation's home folder: a request may not choose a path or a host to read."""
    for pattern in dag_patterns:
        check_name("DAG pattern", pattern)
    options = [f"--on-behalf-of={audit.actor()}", *(f"--dag={pattern}" for pattern in dag_patterns)]
    options += ["--dry-run"] * dry_run + ["--start"] * start
    command = [sys.executable, "-P", "-m", "slipstream", "import-airflow", "--output=json", *options]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise UserError(done.stderr.decode(errors="replace").rpartition("Error: ")[2].strip()[-2000:])
    return msgspec.json.decode(done.stdout, type=ImportReport)
