from itertools import permutations, product

import pytest

from slipstream.engine.trigger_rules import FAIL, READY, SKIP, Tally, verdict
from slipstream.model.states import TaskState, TriggerRule

OK, BAD, SKIPPED, ABOVE = TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED, TaskState.UPSTREAM_FAILED


def first_verdict(rule, parents):
    tally = Tally(len(parents))
    for state in parents:
        if decided := verdict(rule, tally):
            return decided
        tally.count(state)
    return verdict(rule, tally)


@pytest.mark.parametrize(
    ("rule", "parents", "expected"),
    [
        ("all_success", [OK, OK], READY),
        ("all_success", [OK, SKIPPED], SKIP),
        ("all_success", [SKIPPED, ABOVE], FAIL),
        ("all_failed", [BAD, ABOVE], READY),
        ("all_failed", [BAD, SKIPPED], SKIP),
        ("all_done", [BAD, SKIPPED], READY),
        ("all_done_min_one_success", [BAD, OK], READY),
        ("all_done_min_one_success", [BAD, ABOVE], FAIL),
        ("all_done_min_one_success", [OK, SKIPPED], SKIP),
        ("all_skipped", [SKIPPED], READY),
        ("all_skipped", [SKIPPED, BAD], SKIP),
        ("one_success", [BAD, OK], READY),
        ("one_success", [BAD, SKIPPED], FAIL),
        ("one_success", [SKIPPED], SKIP),
        ("one_failed", [OK, ABOVE], READY),
        ("one_failed", [OK, SKIPPED], SKIP),
        ("one_done", [SKIPPED, BAD], READY),
        ("one_done", [SKIPPED, ABOVE], SKIP),
        ("none_failed", [SKIPPED], READY),
        ("none_failed", [OK, BAD], FAIL),
        ("none_failed_or_skipped", [SKIPPED], SKIP),
        ("none_failed_min_one_success", [SKIPPED, OK], READY),
        ("none_skipped", [BAD, OK], READY),
        ("none_skipped", [SKIPPED, OK], SKIP),
        ("dummy", [BAD], READY),
        ("one_failed", [], READY),
    ],
)
def test_verdicts(rule, parents, expected):
    assert first_verdict(TriggerRule(rule), parents) is expected


@pytest.mark.parametrize("rule", TriggerRule)
def test_no_verdict_depends_on_which_parent_ends_first(rule):
    for parents in product([OK, BAD, SKIPPED, ABOVE], repeat=3):
        verdicts = {first_verdict(rule, order) for order in permutations(parents)}
        assert len(verdicts) == 1
        assert None not in verdicts


@pytest.mark.parametrize(("rule", "state"), [("one_success", OK), ("one_failed", BAD), ("one_done", BAD)])
def test_rules_about_one_parent_do_not_wait_for_the_others(rule, state):
    tally = Tally(5)
    tally.count(state)
    assert verdict(TriggerRule(rule), tally) is READY
