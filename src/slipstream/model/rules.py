"""Where Airflow 2 and Airflow 3 conflict, and which of the two a DAG follows."""

from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from slipstream.model.dag import DagSpec, Era
from slipstream.model.settings import Settings


class Rules(Struct, frozen=True):
    era: Era
    source: str  # why this era, in words
    cron_intervals: bool  # a cron's run covers [tick, next tick) and starts at its end
    delta_intervals: bool
    catchup_by_default: bool
    scheduled: bool = True  # False: neither its schedule nor its assets start runs

    @property
    def daily_by_default(self) -> bool:
        return self.era == 2

    @property
    def task_limit_is_per_run(self) -> bool:
        return self.era == 3

    @property
    def deferred_tasks_count_as_active(self) -> bool:
        return self.era == 3

    @property
    def asset_runs_are_dated(self) -> bool:
        return self.era == 2

    @property
    def xcom_pull_unwraps_single_instance(self) -> bool:
        return self.era == 3

    @property
    def ignores_first_depends_on_past(self) -> bool:
        return self.era == 2

    @property
    def manual_runs_are_dated(self) -> bool:
        return self.era == 2

    @property
    def run_ids_name_logical_date(self) -> bool:
        return self.era == 2

    @property
    def xcom_pull_keeps_gaps(self) -> bool:
        return self.era == 3

    @property
    def xcom_pull_defaults_to_own_task(self) -> bool:
        return self.era == 3

    @property
    def lists_old_context_keys(self) -> bool:
        return self.era == 2

    def catchup(self, spec: DagSpec) -> bool:
        return self.catchup_by_default if spec.catchup is None else spec.catchup


def choose_rules(settings: Settings, spec: DagSpec, fileloc: str, pinned: Era | None = None) -> Rules:
    """The rules for a DAG. `pinned` is the era under which it has run so far."""
    era, source = _choose_era(settings, spec, fileloc, pinned)

    def flag(key: str) -> bool:
        # A generated airflow.cfg spells out its own era's defaults, which must not reach DAGs of the other era.
        found = settings.find("scheduler", key)
        if found is None or (found.source == "airflow.cfg" and settings.airflow_cfg_era != era):
            return era == 2
        return settings.boolean("scheduler", key)

    cron, delta = flag("create_cron_data_intervals"), flag("create_delta_data_intervals")
    return Rules(
        era, source, cron, delta, flag("catchup_by_default"), settings.boolean("scheduler", "use_job_schedule")
    )


def era_mismatch(spec: DagSpec, rules: Rules) -> str | None:
    """What to tell a user whose file now looks like the other era."""
    if spec.looks_like in (None, rules.era) or rules.source != _PINNED:
        return None
    return (
        f"The file now looks like Airflow {spec.looks_like} ({spec.proof}), but the DAG keeps the Airflow {rules.era} "
        f"rules that it first ran under, since a switch shifts `ds`. To switch, add `{spec.dag_id}` to the setting "
        f"[slipstream] airflow{spec.looks_like}_dags."
    )


def site_era(settings: Settings) -> Era:
    """The era for what belongs to no one DAG, such as the syntax of .airflowignore."""
    return _global_era(settings) or settings.airflow_cfg_era or 2


_PINNED = "the rules that it first ran under"
_ERAS: tuple[Era, ...] = (2, 3)


def _choose_era(settings: Settings, spec: DagSpec, fileloc: str, pinned: Era | None) -> tuple[Era, str]:
    for era in _ERAS:
        if any(fnmatchcase(spec.dag_id, pattern) for pattern in settings.words("slipstream", f"airflow{era}_dags")):
            return era, f"the setting [slipstream] airflow{era}_dags"
    folders = [
        (len(folder.parts), era)
        for era in _ERAS
        for name in settings.words("slipstream", f"airflow{era}_folders")
        if Path(fileloc).is_relative_to(folder := settings.dags_folder / name)
    ]
    if folders:
        era = max(folders)[1]
        return era, f"the setting [slipstream] airflow{era}_folders"
    if chosen := _global_era(settings):
        return chosen, "the setting [slipstream] rules"
    if pinned:
        return pinned, spec.proof if spec.looks_like == pinned else _PINNED
    if spec.looks_like:
        return spec.looks_like, spec.proof
    if settings.airflow_cfg_era:
        return settings.airflow_cfg_era, "the era of airflow.cfg"
    return 2, "the default"


def _global_era(settings: Settings) -> Era | None:
    eras: dict[str, Era] = {"2": 2, "3": 3}
    return eras.get(settings.choice("slipstream", "rules", "auto", *eras))
