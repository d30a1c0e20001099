"""What is too large for the database fails its own task or file. Left to the scheduler, it would fail every commit."""

from slipstream.model.errors import UserError
from slipstream.model.jobs import Footprint, Outcome, ParseResult
from slipstream.model.states import TaskState
from slipstream.store.database import Database


def fitting_outcome(db: Database, outcome: Outcome) -> Outcome:
    try:
        db.check_fits("What the task returned", outcome)
    except UserError as error:
        return Outcome(outcome.id, TaskState.FAILED, outcome.ended_at, str(error), retriable=False)
    return outcome


def fitting_parse(db: Database, result: ParseResult) -> ParseResult:
    try:
        db.check_fits("What the file read or raised", (result.footprint, result.error))
        for dag in result.dags:
            db.check_fits(f"The DAG {dag.spec.dag_id!r}", dag)
    except UserError as error:
        itself = tuple(each for each in result.footprint.inputs if each.name == result.fileloc)
        return ParseResult(result.id, result.fileloc, error=f"{result.fileloc}: {error}", footprint=Footprint(itself))
    return result
