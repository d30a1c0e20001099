"""Where a graph's boxes and arrows go, from left to right. Each open group is laid out alone, then placed as a box."""

import math
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from operator import attrgetter
from statistics import fmean

from slipstream.engine.graph import Graph
from slipstream.web.outline import Item, outline

Edge = tuple[int, int]
Columns = list[list[int]]

_NODE_HEIGHT, _COLUMN_GAP, _ROW_GAP, _PADDING, _GROUP_HEAD = 46, 64, 14, 16, 36
_MOST_BENDS = 5_000  # untangling takes time by the number of columns that arrows pass through
MOST_EDGES = 20_000
_ARROWHEAD = "m-5 -3.5l5 3.5l-5 3.5"
_ARROWS_PER_BUNDLE = 40


@dataclass(eq=False)
class Box:
    item: Item | None  # None: a gap for an arrow to pass through
    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    inside: list["Box"] = field(default_factory=list)

    @property
    def place(self) -> str:
        return f"{self.x:.0f} {self.y:.0f} {self.width:.0f} {self.height:.0f}"

    @property
    def middle(self) -> float:
        return self.y + self.height / 2


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    path: str
    label: str
    x: float  # of the label
    y: float


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]

    @cached_property
    def bundles(self) -> list[str]:
        """The arrows' paths, in order, joined by neighbourhood: a browser takes too long over an element for each."""
        paths, size = [arrow.path for arrow in self.arrows], _ARROWS_PER_BUNDLE
        return ["".join(paths[start : start + size]) for start in range(0, len(paths), size)]

    @cached_property
    def arrows_at(self) -> dict[str, str]:
        """By item, the places in `arrows` of those that start or end at it."""
        places = defaultdict[str, list[str]](list)
        for place, arrow in enumerate(self.arrows):
            places[arrow.source].append(str(place))
            places[arrow.target].append(str(place))
        return {item_id: " ".join(each) for item_id, each in places.items()}


@lru_cache(maxsize=8)
def draw(graph: Graph, opened: frozenset[str]) -> Drawing:
    return _Draughtsman(graph, opened).drawing()


class _Draughtsman:
    def __init__(self, graph: Graph, opened: frozenset[str]) -> None:
        self._graph, self._opened = graph, opened
        self._shown_as: dict[str, Box] = {}  # by task: its own box, or that of the closed group around it
        self._gaps: dict[tuple[str, str], list[Box]] = {}  # by pair of tasks

    def drawing(self) -> Drawing:
        root = Box(outline(self._graph))
        self._fill(root, outline(self._graph), _PADDING)
        boxes, pending = [], [root]
        while pending:
            parent = pending.pop()
            for box in parent.inside:
                box.x, box.y = box.x + parent.x, box.y + parent.y
            boxes += [box for box in parent.inside if box.item]
            pending += parent.inside
        arrows: dict[tuple[Box, Box], Arrow] = {}
        for (task_id, child), gaps in self._gaps.items():
            ends = self._shown_as[task_id], self._shown_as[child]
            if ends not in arrows and len(arrows) < MOST_EDGES:
                arrows[ends] = _arrow(*ends, gaps, self._graph.tasks[task_id].edge_labels.get(child, ""))
        return Drawing(root.width, root.height, boxes, sorted(arrows.values(), key=attrgetter("x", "y")))

    def _box(self, item: Item) -> Box:
        wide = sum(unicodedata.east_asian_width(character) in "WF" for character in item.label)
        box = Box(item, min(300, max(150, 58 + 7.2 * (len(item.label) + wide))), _NODE_HEIGHT)
        if item.children and item.id in self._opened:
            self._fill(box, item, _GROUP_HEAD)
        else:
            self._shown_as |= dict.fromkeys(item.task_ids, box)
        return box

    def _fill(self, frame: Box, group: Item, top: float) -> None:
        boxes = {number: self._box(item) for number, item in enumerate(group.children)}
        owner = {task_id: number for number, item in enumerate(group.children) for task_id in item.task_ids}
        links = {
            (task_id, child): (number, owner[child])
            for task_id, number in owner.items()
            for child in self._graph.tasks[task_id].downstream
            if owner.get(child, number) != number
        }
        # Arrows between groups can form a circle although those between tasks cannot. Such are drawn, and not obeyed.
        edges = sorted({(source, target) for source, target in links.values() if source < target})
        passes: dict[Edge, list[Box]] = {}
        for columns, steps in _parts(len(boxes), edges):
            for number in (number for column in columns for number in column if number not in boxes):
                boxes[number] = Box(None)
            right, top = _place(columns, steps, boxes, top)
            frame.width = max(frame.width, right + _PADDING)
            passes |= _passes(steps, boxes)
            frame.inside += [boxes[number] for column in columns for number in column]
            boxes = {number: box for number, box in boxes.items() if box.item}  # each part numbers its gaps afresh
        frame.height = top - _ROW_GAP + _PADDING
        self._gaps |= {pair: passes.get(edge, []) for pair, edge in links.items()}


def _parts(count: int, edges: list[Edge]) -> list[tuple[Columns, list[Edge]]]:
    """Parts to stack, each as its columns and the steps between them. Numbers from `count` up are gaps."""
    rank = [0] * count
    for source, target in edges:
        rank[target] = max(rank[target], rank[source] + 1)
    linked = sorted({number for edge in edges for number in edge})
    if sum(rank[target] - rank[source] for source, target in edges) > _MOST_BENDS:
        parts = [(_columns({number: (rank[number], number) for number in linked}), edges)]
    else:
        parts = _untangled(linked, edges, count) if edges else []
    if loose := sorted(set(range(count)).difference(linked)):
        rows = max(8, math.ceil(math.sqrt(len(loose) * 3)))
        parts.append(([loose[start : start + rows] for start in range(0, len(loose), rows)], []))
    return parts


def _untangled(linked: list[int], edges: list[Edge], count: int) -> list[tuple[Columns, list[Edge]]]:
    from fast_sugiyama import from_edges

    # The library tells its own gaps from our boxes only if those are numbered from 0 without a break.
    dense = {number: index for index, number in enumerate(linked)}
    small = len(edges) < 300

    def ours(index: int | str) -> int:
        return linked[int(index)] if int(index) < len(linked) else count + int(index)

    layouts = from_edges(
        [(dense[source], dense[target]) for source, target in edges],
        dummy_vertices=True,
        ranking_type="minimize" if small else "up",
        transpose=small,
    )
    parts = []
    for places, _, _, steps in layouts:
        columns = _columns({ours(index): (-y, x) for index, (x, y) in places})
        if sum(column[0] > column[-1] for column in columns) > sum(column[0] < column[-1] for column in columns):
            columns = [column[::-1] for column in columns]  # its mirror image is closer to the file's order
        parts.append((columns, [(ours(source), ours(target)) for source, target in steps or ()]))
    return sorted(parts, key=lambda part: min(part[0][0]))


def _columns(places: dict[int, tuple[float, float]]) -> Columns:
    by_rank = defaultdict(list)
    for number in sorted(places, key=places.__getitem__):
        by_rank[places[number][0]].append(number)
    return list(by_rank.values())


def _place(columns: Columns, steps: list[Edge], boxes: dict[int, Box], top: float) -> tuple[float, float]:
    """Returns the right edge, and where the next part may begin."""
    before, after = defaultdict(list), defaultdict(list)
    for source, target in steps:
        before[target].append(boxes[source])
        after[source].append(boxes[target])
    x: float = _PADDING
    for column in columns:
        width = max(boxes[number].width for number in column)
        even = max((boxes[number].width for number in column if not boxes[number].inside), default=0)
        for box in (boxes[number] for number in column):
            box.width = box.width if box.inside else even if box.item else width
            box.x = x + (width - box.width) / 2
        x += width + (_COLUMN_GAP if steps else _ROW_GAP)
    for sweep, neighbours in ((columns, before), (columns[::-1], after), (columns, before)):
        for column in sweep:
            wishes = [fmean(box.middle for box in neighbours[each] or [boxes[each]]) for each in column]
            _stack([boxes[number] for number in column], wishes)
    placed = [boxes[number] for column in columns for number in column]
    shift = top - min(box.y for box in placed)
    for box in placed:
        box.y += shift
    return max(box.x + box.width for box in placed), max(box.y + box.height for box in placed) + _ROW_GAP


def _stack(column: list[Box], wishes: list[float]) -> None:
    """Each box as near to its wished middle as order and spacing allow: those that would collide move as one."""
    offsets = [0.0, *accumulate(box.height + _ROW_GAP for box in column)]
    clumps: list[tuple[float, int]] = []  # the sum of the shifts that its boxes wish for, and their number
    for box, wish, offset in zip(column, wishes, offsets, strict=False):
        total, size = wish - box.height / 2 - offset, 1
        while clumps and clumps[-1][0] / clumps[-1][1] > total / size:
            earlier = clumps.pop()
            total, size = total + earlier[0], size + earlier[1]
        clumps.append((total, size))
    shifts = (total / size for total, size in clumps for _ in range(size))
    for box, offset, shift in zip(column, offsets, shifts, strict=False):
        box.y = offset + shift


def _passes(steps: list[Edge], boxes: dict[int, Box]) -> dict[Edge, list[Box]]:
    """The gaps that each arrow goes through."""
    onward = {source: target for source, target in steps if not boxes[source].item}
    found = {}
    for source, target in steps:
        if boxes[source].item:
            gaps = []
            while target in onward:
                gaps.append(boxes[target])
                target = onward[target]
            found[source, target] = gaps
    return found


def _arrow(source: Box, target: Box, gaps: list[Box], label: str) -> Arrow:
    assert source.item and target.item
    path = f"M{source.x + source.width:.0f} {source.middle:.0f}"
    for left, right in pairwise([source, *gaps, target]):
        start, end = left.x + left.width, right.x - (2 if right is target else 0)
        x, y = (start + end) / 2, (left.middle + right.middle) / 2
        path += f"C{x:.0f} {left.middle:.0f} {x:.0f} {right.middle:.0f} {end:.0f} {right.middle:.0f}"
        path += "" if right is target else f"h{right.width:.0f}"
    return Arrow(source.item.id, target.item.id, path + _ARROWHEAD, label, round(x), round(y))
