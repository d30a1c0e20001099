import random
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from zoneinfo import ZoneInfo, available_timezones

import pytest
from dateutil.relativedelta import FR, relativedelta

from slipstream.model.dag import Cron, Every, Named, Window
from slipstream.model.rules import Rules
from slipstream.timetables.ticks import CronTicks, to_delta, to_step
from slipstream.timetables.timetable import timetable_for

from simulation import utc

RULES = {2: Rules(2, "", True, True, True), 3: Rules(3, "", False, False, False)}
EXPRESSIONS = ["30 2 * * *", "0 0 * * *", "*/20 * * * *", "0 * * * *", "15 */2 * * *", "0,30 0-3,23 * * *"]


def local_dates(schedule, era, start, end):
    zone = ZoneInfo(schedule.timezone)
    bounds = (datetime.fromisoformat(each).replace(tzinfo=zone).astimezone(UTC) for each in (start, end))
    return [f"{run.start.astimezone(zone):%d %H:%M%z}" for run in timetable_for(schedule, RULES[era]).between(*bounds)]


@pytest.mark.parametrize(
    ("expression", "zone", "start", "end", "expected"),
    [
        ("0 7-8 * * *", "America/Los_Angeles", "2020-03-08", "2020-03-09", ["08 07:00-0700", "08 08:00-0700"]),
        ("30 2 * * *", "America/New_York", "2021-03-14", "2021-03-15", ["14 03:30-0400"]),
        ("30 1 * * *", "America/New_York", "2021-11-07", "2021-11-08", ["07 01:30-0500"]),
        ("0 * * * *", "Europe/London", "2021-10-31 00:30", "2021-10-31 02:00", ["31 01:00+0100", "31 01:00+0000", "31 02:00+0000"]),
        ("0 2,3 * * *", "Europe/Berlin", "2021-03-28", "2021-03-29", ["28 03:00+0200"]),
        ("@daily", "America/Sao_Paulo", "2018-11-03 12:00", "2018-11-05", ["04 01:00-0200", "05 00:00-0200"]),
        ("0 9 * * L5", "Asia/Shanghai", "2021-01-01", "2021-03-01", ["29 09:00+0800", "26 09:00+0800"]),
        ("0 0 L * *", "UTC", "2024-02-01", "2024-03-01", ["29 00:00+0000"]),
    ],
)  # fmt: skip
def test_ticks_across_clock_changes(era, expression, zone, start, end, expected):
    assert local_dates(Cron(expression, zone), era, start, end) == expected


def test_without_catchup_there_is_a_valid_next_run_all_through_the_night_of_a_clock_change(era):
    timetable = timetable_for(Cron("20 */4 * * *", "America/Los_Angeles"), RULES[era])
    for minutes in range(0, 12 * 60, 7):
        now = utc("2023-03-12 06:00") + timedelta(minutes=minutes)
        run = timetable.following(None, Window(utc("2023-01-01")), catchup=False, now=now)
        assert now - timedelta(hours=4) < run.end <= now
        assert run.end.astimezone(ZoneInfo("America/Los_Angeles")).minute == 20


@cache
def clock_changes(name):
    """Noon before each of the zone's changes of offset in some years that had odd ones."""
    zone = ZoneInfo(name)
    noons = [utc(f"{year}-01-01 12:00") + timedelta(days=day) for year in (2011, 2023) for day in range(366)]
    return [
        noon
        for noon in noons
        if noon.astimezone(zone).utcoffset() != (noon + timedelta(1)).astimezone(zone).utcoffset()
    ]


def test_the_next_run_always_advances_in_every_time_zone(era):
    rng = random.Random(era)
    for name in sorted(available_timezones() - {"localtime"}):
        start = rng.choice(clock_changes(name) or [utc("2023-06-01")]) + timedelta(seconds=rng.uniform(-3600, 0))
        timetable = timetable_for(schedule := Cron(rng.choice(EXPRESSIONS), name), RULES[era])
        runs = list(
            timetable.between(start, start + timedelta(hours=52 if "* * * *" not in schedule.expression else 26))
        )
        assert runs, schedule
        for earlier, later in pairwise(runs):
            assert earlier.start < later.start, schedule
            assert era == 3 or earlier.end == later.start, schedule
        latest = timetable.following(None, Window(), catchup=False, now=runs[-1].end)
        assert latest.end == runs[-1].end, schedule


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Lord_Howe", "Africa/Casablanca", "Antarctica/Troll"])
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_stepping_back_retraces_stepping_forward(zone, expression):
    ticks = CronTicks(expression, zone)
    for tick in map(ticks.after, clock_changes(zone)):
        for _ in range(60 if "* * * *" in expression else 12):
            following = ticks.after(tick)
            assert ticks.before(following) == ticks.at_or_before(following - timedelta(microseconds=1)) == tick
            tick = following


@pytest.mark.parametrize(
    "step", [timedelta(minutes=90), relativedelta(months=1, day=1, hour=0), relativedelta(days=1, weekday=FR(2))]
)
def test_steps_survive_being_stored(step):
    moment = utc("2024-01-31 05:00")
    assert moment + to_step(to_delta(step)) == moment + step


@pytest.mark.parametrize("schedule", [Every(1e12), Cron("0 0 1 1 *"), Named("once")])
def test_a_schedule_at_the_edge_of_time_ends_quietly(era, schedule):
    assert len(list(timetable_for(schedule, RULES[era]).between(utc("9999-06-01"), utc("9999-12-31")))) <= 1


@pytest.mark.parametrize(
    ("run_immediately", "now", "day"),
    [
        (True, "23:00", 1),
        (False, "02:23", 1),
        (False, "02:25", 2),
        (3600.0, "00:59", 1),
        (3600.0, "01:01", 2),
        (0.0, "00:00:01", 1),
    ],
)
def test_run_immediately_decides_the_first_run_of_a_dag_without_a_start_date(run_immediately, now, day):
    timetable = timetable_for(Cron("@daily", run_immediately=run_immediately), RULES[3])
    assert timetable.following(None, Window(), catchup=False, now=utc(f"2024-06-01 {now}")).due.day == day
