"""What the scheduler tells the programs that watch it, if `[slipstream] metrics_port` asks for that."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from slipstream.actions.site import Site
from slipstream.model.records import AttemptRecord, RunRecord


class Monitor:
    """This one tells nobody."""

    def stepped(self, seconds: float, ended_attempts: Sequence[AttemptRecord], ended_runs: Sequence[RunRecord]) -> None:
        """As the leader, it has committed a step."""

    def stood_by(self) -> None:
        """It has found that another scheduler leads."""

    def failed(self) -> None:
        """It could not use the database."""


@contextmanager
def monitoring(site: Site) -> Iterator[Monitor]:
    if port := site.settings.integer("slipstream", "metrics_port"):
        from slipstream.scheduler.metrics import Metrics, serving

        with serving(metrics := Metrics(site), site.settings.text("slipstream", "metrics_host"), port):
            yield metrics
    else:
        yield Monitor()
