"""The paths that provider packages import from Airflow's core. They load on first use, never ahead of a fork."""

from slipstream._facade.paths import Source

_SENSOR = Source(".sensors.base", "BaseSensorOperator PokeReturnValue poke_mode_only")

TABLE: dict[str, tuple[Source, ...]] = {
    "sdk sensors sensors.base sensors.base_sensor_operator operators.sensors sdk.bases.sensor": (_SENSOR,),
    "triggers.base": (Source(".triggers.base"),),
}
