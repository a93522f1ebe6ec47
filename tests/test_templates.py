import arrow
import pytest

from wishbone import ConfigError
from wishbone.actor.errors import WishboneError
from wishbone.function.template import Strftime
from wishbone.testing import Harness


def render(template, *payloads):
    """Return what each payload gives, and the errors of those that fail."""
    with Harness("process.modify", {"expressions": [{"set": [template, "data"]}]}) as modify:
        modify.send(*payloads)
        return modify.data(), [event.errors["module"][2] for event in modify.events("_failed")]


@pytest.mark.parametrize("value", ["123", "[1]", 123, 1.5, None, False, [1], {"a": {"b": 1}}, b"x"])
def test_one_expression_keeps_its_type(value):
    [result], _ = render("{{ data.v }}", {"v": value})
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("template", "data", "expected"),
    [
        ("{{ 1 + 1 }}", None, 2),
        ("n={{ data }}", 5, "n=5"),
        ("{{ data }}\n", 5, 5),
        ("{{ 'q' if data }}", 0, ""),
        ("<{{ 'q' if data }}>", 0, "<>"),
        ("{{ data.a.b | default('none') }}", {}, "none"),
        ("{{ data.a is defined }}", "text", False),
        ("{{ nothing is defined }}", 1, False),
        ("{{ data.items }}", {"items": [1]}, [1]),
        ("{{ data.items is defined }}", {}, False),
        ("{{ data.items() }}", {"items": 1}, [["items", 1]]),
        ("{{ data['a b'][-1] }}", {"a b": [1, 2]}, 2),
        ("{{ data.upper().split('-') }}", "a-b", ["A", "B"]),
        ("{{ data.get('a', 3) }}", {}, 3),
        ("{{ data | map('int') }}", ["1"], [1]),
        ("{{ data | tojson }}", {"a": 1}, '{"a": 1}'),
        ("{% for n in data.ns %}\n{{ loop.index }}:{{ n.v }} {% endfor %}", {"ns": [{"v": 7}, {"v": 8}]}, "1:7 2:8 "),
        ("{% set s = namespace(n=0) %}{% for n in data %}{% set s.n = s.n + n %}{% endfor %}{{ s.n }}", [1, 2], "3"),
        ("{% macro m(x) %}<{{ x }}>{% endmacro %}{{ m(data) }}", 1, "<1>"),
        ("{{ [data.a, data.a, data.b | default(1), data.b | default(2)] }}", {"a": None}, [None, None, 1, 2]),
        ("{{ ttl + data }}", 1, 254),
        ("{{ strftime(data, 'YYYY-MM-DD HH:mm ZZ') }}", 86400, "1970-01-02 00:00 +00:00"),
        ("{{ strftime(data, 'DD HH [%d]') }}", "2027-01-02T00:30:00+01:00", "01 23 %d"),
        (
            {"a": ["{{ data }}", "{{ ttl }}", "{{ 2 }}", "x"], "{{ key }}": 1},
            5,
            {"a": [5, 253, 2, "x"], "{{ key }}": 1},
        ),
    ],
)
def test_renders(template, data, expected):
    assert render(template, data) == ([expected], [])


@pytest.mark.parametrize(
    "template",
    ["{{ data.a }}", "x{{ data.a }}", "{{ [data.a] }}", "x{{ [data.a] }}", "{{ {'k': data.a} }}", "{{ data.a + 1 }}"],
)
def test_an_absent_field_fails_only_its_event(template):
    results, errors = render(template, {"a": 1}, {}, {"a": 2})
    assert len(results) == 2
    assert errors == ["the field 'a' is absent"]


def test_text_in_an_event_is_never_a_template():
    assert render("{{ data }}", "{{ env('HOME') }}") == (["{{ env('HOME') }}"], [])


@pytest.mark.parametrize(
    "template",
    [
        "{{ data.__class__ }}",
        "{{ data['__class__'].__mro__ }}",
        "{{ ''.__class__() }}",
        "{{ env.__call__.__globals__ }}",
        "{{ '{0.__class__.__mro__}'.format(data) }}",
        "{{ data.list.append(2) }}",
        "{{ data.update(a=1) }}",
        "{{ data.pop('list') }}",
        "{{ epoch }}",
    ],
)
def test_the_sandbox_refuses(template):
    results, errors = render(template, {"list": [1]})
    assert (results, len(errors)) == ([], 1)


def test_a_filter_cannot_change_data():
    with Harness("process.modify", {"expressions": [{"set": ["{{ data | indent }}", "tmp.x"]}]}) as modify:
        modify.send([1])
        assert modify.data() == [[1]]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ data", "bad template"),
        ("{% if data %}", "endif"),
        ("{{ epoc() }}", "did you mean 'epoch'"),
        ("{{ data | uper if data }}", "did you mean 'upper'"),
        ("{% include data %}", "cannot come from the event"),
        ("{% include 'absent.j2' %}", "no template file absent.j2"),
    ],
)
def test_a_bad_template_stops_the_start(template, message):
    with pytest.raises(ConfigError, match=message):
        render(template)


def test_other_arguments_are_rendered_once_and_get_their_type(monkeypatch):
    monkeypatch.setenv("WAIT", "7")
    with Harness("flow.fresh", {"timeout": "{{ env('WAIT') }}"}) as fresh:
        fresh.advance(7)
        assert fresh.data("timeout") == ["timeout"]
    with pytest.raises(ConfigError, match="rendered once"):
        Harness("flow.fresh", {"timeout": "{{ data }}"})


def test_strftime_refuses_the_tokens_of_c():
    with pytest.raises(WishboneError, match="YYYY-MM-DD"):
        Strftime()(0, "%Y-%m-%d")


@pytest.mark.parametrize(
    "tokens", ["YYYY-MM-DDTHH:mm:ss", "YYYYMMDD_HHmm", "MMMM", "DDDD", "DD.MM.YY", "Do", "ss.SSS", "YYYYYY", ""]
)
def test_times_are_written_as_arrow_writes_them(tokens):
    epochs = [0, 1_800_000_000.25, 1_800_000_000_000]
    written = [arrow.get(epoch).to("Europe/Berlin").format(tokens) if tokens else "" for epoch in epochs]
    assert render(f"{{{{ strftime(data, '{tokens}', 'Europe/Berlin') }}}}", *epochs) == (written, [])
