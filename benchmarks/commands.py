"""How long commands take, on a small installation and on a large one, with a scheduler running.

Usage: python benchmarks/commands.py [REGEX]
"""

import json
import re
import shlex
import statistics
import sys

from harness import bench, copy_run
from sqlalchemy import func, select

from slipstream.store import schema

SIZES = (5, 1000)  # so many files, Variables and Connections; and so many runs of a DAG with so many tasks
REPEATS = 3
COMMANDS = (
    *("version", "config list", "db check", "pools list", "users list", "assets list", "approvals list"),
    *("alerts history", "plugins", "providers list", "plan", "why big", "why big {run} t3"),
    *("dags list", "dags list-import-errors", "dags details big", "dags list-runs big", "dags next-execution d1"),
    *("dags show big", "dags state big {run}", "dags trigger d1", "dags pause d2", "dags test d3"),
    *("tasks list big", "tasks state big t3 {run}", "tasks states-for-dag-run big {run}", "tasks logs big t3 {run}"),
    *("tasks render big t3 {run}", "tasks test big t3 {run}", "tasks clear big --only-failed --yes"),
    *("dags resume big --all --dry-run", "db clean --clean-before-timestamp 2100-01-01 --dry-run"),
    "backfill create --dag-id d4 --from-date 2024-01-01 --to-date 2024-12-31 --dry-run",
    *("variables import {home}/variables.json", "variables list", "variables get v3", "variables set v3 new"),
    *("variables export {home}/out.json", "connections import --overwrite {home}/connections.json"),
    *("connections list", "connections get c3", "connections export {home}/out.json"),
)
TASKS = "for n in range({}): PythonOperator(task_id=f't{{n}}', python_callable=nothing)"


def measure(size, commands):
    with bench() as b:
        for number in range(size):
            dag = f"DAG('d{number}', schedule='@daily', start_date=datetime(2024, 1, 1))"
            b.write(f"d{number}", f"with {dag}:\n  {TASKS.format(10)}")
        b.write("big", f"with DAG('big', schedule=None, **ON):\n  {TASKS.format(size)}")
        (b.home / "variables.json").write_text(json.dumps({f"v{n}": "x" * 100 for n in range(size)}))
        (b.home / "connections.json").write_text(json.dumps({f"c{n}": f"ssh://etl@host{n}" for n in range(size)}))
        with b.running():
            b.wait(lambda tx: tx.scalar(select(func.count()).select_from(schema.dag_file)) > size, pause=0.2)
            run = b.run("big")
            copy_run(b, run.id, size - 1)
            lines = (shlex.split(command.format(run=run.run_id, home=b.home)) for command in commands)
            return [statistics.median(b.command(*words) for _ in range(REPEATS)) for words in lines]


if __name__ == "__main__":
    chosen = [command for command in COMMANDS if re.search("".join(sys.argv[1:]), command)]
    for command, *seconds in zip(chosen, *(measure(size, chosen) for size in SIZES), strict=True):
        print(*(f"{each:6.2f} s" for each in seconds), command)
