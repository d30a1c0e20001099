"""Logs in pieces, the graph's layout, and the translation."""

import ast
import random
import re
from itertools import combinations
from pathlib import Path

import pytest
from babel.messages.extract import extract_from_dir
from babel.messages.pofile import read_po

import slipstream.web
from slipstream.engine.graph import Graph
from slipstream.model.dag import TaskSpec
from slipstream.model.states import TaskState
from slipstream.web import facts, layout, logs, outline, viewer

WEB = Path(slipstream.web.__file__).parent
LOGS = {
    "lines": "".join(f"第 {number} 行\n" for number in range(40_000)),
    "one line": "界" * 200_000,
    "blank lines": "\n" * 300_000,
}


@pytest.mark.parametrize("kind", LOGS)
def test_the_pieces_of_a_log_join_up_in_both_directions(tmp_path, kind):
    path = tmp_path / "log"
    size = path.write_bytes(LOGS[kind].encode())
    forwards, backwards = [logs.read_from(path, 0)], [logs.read_before(path)]
    while forwards[-1].end < size:
        forwards.append(logs.read_from(path, forwards[-1].end))
    while backwards[0].start:
        backwards.insert(0, logs.read_before(path, backwards[0].start))
    for pieces in (forwards, backwards):
        assert len(pieces) > 1 and "".join(piece.text for piece in pieces) == LOGS[kind]


@pytest.mark.parametrize("filler", [b"x", b"\n"])
def test_search_finds_a_match_that_straddles_two_reads(tmp_path, filler):
    path = tmp_path / "log"
    path.write_bytes(filler * (4 * 2**20 - 3) + b"NeEdLe\n" + b"needle twice needle\n" * 300)
    found, start = [], 0
    while start is not None:
        answer = logs.search(path, "needle", start)
        found, start = found + answer.matches, answer.resume
    assert len(found) == 301 and found[0].text.endswith("NeEdLe")


def random_graph(chance):
    count = chance.randint(0, 14)
    groups = [(), (), ("g",), ("g", "g.inner"), ("h",)]
    return Graph(
        TaskSpec(
            f"t{number}",
            downstream=tuple(f"t{later}" for later in range(number + 1, count) if chance.random() < 0.25),
            groups=chance.choice(groups),
        )
        for number in range(count)
    )


@pytest.mark.parametrize("seed", range(100))
def test_a_drawing_shows_every_task_and_arrow_with_no_boxes_overlapping(seed):
    chance = random.Random(seed)
    graph, opened = random_graph(chance), frozenset(chance.sample(["g", "g.inner", "h"], chance.randint(0, 3)))
    drawing = layout.draw(graph, opened)
    nodes = [box for box in drawing.boxes if not box.inside]
    shown_as = {task_id: box.item.id for box in nodes for task_id in box.item.task_ids}
    assert shown_as.keys() == graph.tasks.keys()
    links = {(shown_as[task.task_id], shown_as[child]) for task in graph.tasks.values() for child in task.downstream}
    assert {(arrow.source, arrow.target) for arrow in drawing.arrows} == {(a, b) for a, b in links if a != b}
    for one, other in combinations(nodes, 2):
        beside = one.x + one.width <= other.x or other.x + other.width <= one.x
        assert beside or one.y + one.height <= other.y or other.y + other.height <= one.y
    assert all(0 <= box.x <= drawing.width - box.width and 0 <= box.y <= drawing.height - box.height for box in nodes)
    if not any(task.groups for task in graph.tasks.values()):
        left = {box.item.id: box.x for box in nodes}
        assert all(left[source] < left[target] for source, target in links)


def test_a_summary_is_the_state_that_most_needs_attention():
    assert outline.summary(["success", "running", "failed"]) == "failed"
    assert outline.summary(["success", None]) == "none"
    assert outline.summary(["skipped", "success"]) == "success"


@pytest.mark.parametrize("expression", ["0 0 * * * 30", "0 0 */2 * 1"])
def test_a_cron_that_words_would_misstate_is_shown_as_written(expression):
    assert facts.cron_in_words(expression) == expression


def test_every_state_has_a_shape_of_its_own():
    styles = (WEB / "static" / "states.css").read_text()
    glyphs = dict(re.findall(r"\.is-(\w+) \{[^}]*--glyph: (.*);", styles))
    assert glyphs.keys() == set(TaskState) and len(set(glyphs.values())) == len(glyphs)


def test_every_message_is_translated_with_the_same_placeholders():
    with (WEB / "locales" / "zh-CN.po").open("rb") as file:
        translations = {each.id: each.string for each in read_po(file) if each.id}
    found = extract_from_dir(WEB, [("**.py", "python"), ("**.html", "jinja2")], {"**.html": {"silent": "false"}})
    messages = {message if isinstance(message, str) else message[0] for _, _, message, _, _ in found}
    messages |= {state.replace("_", " ").capitalize() for state in TaskState}
    assert len(messages) > 200 and messages - translations.keys() == set()
    for message, translation in translations.items():
        assert sorted(re.findall(r"\{\w+\}", message)) == sorted(re.findall(r"\{\w+\}", translation))


def sentences_in(path):
    """Its string literals that end as sentences do, with 7 for each value. Docstrings are left out."""
    tree = ast.parse(path.read_text())
    inner = {
        id(part)
        for node in ast.walk(tree)
        if isinstance(node, ast.JoinedStr)
        for part in ast.walk(node)
        if part is not node
    }
    inner |= {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr | ast.Constant) and id(node) not in inner:
            text = "".join(
                str(each.value) if isinstance(each, ast.Constant) else "7" for each in getattr(node, "values", [node])
            )
            if re.fullmatch(r"[A-Z7` ].*[a-z]{2} .*(\.|: 7)", text):
                yield f"It failed.{text}" if text.startswith(" ") else text


@pytest.mark.parametrize(
    "module", ["engine/waiting", "engine/run", "actions/why", "actions/plan", "worker/check", "runtime/inspection"]
)
def test_what_why_plan_and_check_say_is_translated(module):
    sentences = list(sentences_in(WEB.parent / f"{module}.py"))
    assert sentences and [each for each in sentences if viewer.in_language(each, "zh-CN").isascii()] == []


def test_a_sentence_is_translated_in_its_parts_and_users_names_are_not():
    said = "Waits for other tasks to end: max_active_tasks is 2. Held by: d.a (since 1), d.b (since 2) and 3 more."
    assert not re.search("Waits|Held|since|more", viewer.in_language(said, "zh-CN"))
    assert viewer.in_language("Waits for Plan.", "zh-CN") == "等待 Plan。"
    assert viewer.in_language(said, "en") == said
