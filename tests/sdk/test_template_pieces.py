"""Templates that are compiled piece by piece give what Jinja gives for the whole."""

import random
import traceback

import jinja2
import pytest

from slipstream.sdk.template_pieces import Pieces
from slipstream.sdk.templates import Renderer, make_environment

FRAGMENTS = (
    *("{{ a }}", "{{a|upper}}", "{{ b['k'] }}", "{{ '}}' }}", '{{ "{{ a }}" }}', "{{ {'x': 1}['x'] }}", "{{ 'it\\'s' }}"),
    *("{{- a }}", "{{ a -}}", "{{+ a }}", "{{ a\n}}", "{{ none }}", "{{ missing }}", "{{ 'one\ntwo' }}", "{{ [1,\n2] }}"),
    *("{% set a = 2 %}", "{% raw %}", "{% endraw %}", "{% if a %}", "{% endif %}", "{#", "#}"),
    *("{", "}", "{{", "}}", "%", "#", "'", '"', " ", "\n", "\r\n", "text", "文"),
)  # fmt: skip
CONTEXT = {"a": "one", "b": {"k": [1]}}


def outcome(render, text):
    try:
        return render(text)
    except jinja2.TemplateError as error:
        return type(error), str(error)


@pytest.mark.parametrize("seed", range(3))
def test_pieces_give_what_the_whole_gives(seed):
    chance, environment = random.Random(seed), make_environment()
    pieces = Pieces(lambda: environment)
    ours = Renderer(CONTEXT, lambda: environment, plain_syntax=True, pieces=pieces)
    for _ in range(300):
        pieces.add(text := "".join(chance.choices(FRAGMENTS, k=chance.randint(1, 5))))
        assert outcome(ours.render, text) == outcome(lambda text: environment.from_string(text).render(CONTEXT), text)


def test_templates_that_share_their_expressions_need_no_compiling():
    pieces = Pieces(make_environment)
    pieces.add({"sql": ["select {{ a }}", ("{{ b.k }}",)]})
    renderer = Renderer(CONTEXT, lambda: pytest.fail("it compiled"), plain_syntax=True, pieces=pieces)
    assert renderer.render("load {{ b.k }} as {{ a }}\n") == "load [1] as one"


def test_an_error_names_its_line_in_the_whole():
    pieces = Pieces(make_environment)
    pieces.add(text := "select\n{{ a }}\nfrom {{ missing }}")
    with pytest.raises(jinja2.UndefinedError) as raised:
        Renderer(CONTEXT, lambda: pytest.fail("it compiled"), plain_syntax=True, pieces=pieces).render(text)
    assert [frame.lineno for frame in traceback.extract_tb(raised.tb) if frame.filename == "<template>"] == [3]
