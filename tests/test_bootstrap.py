from pathlib import Path

import pytest

from support import ROOT, bootstrap, json_lines, lines, module, write
from wishbone import ConfigError, Router, load
from wishbone.actor.arguments import to_seconds


def problems(text):
    with pytest.raises(ConfigError) as raised:
        Router(load(write("b.yaml", text)))
    return str(raised.value).splitlines()


def payload_of(yaml_value, encoding="utf-8"):
    text = f"""
modules:
  in:
    module: input.generator
    arguments:
      count: 1
      payload: {yaml_value}
  out: {{module: output.file, protocol: json, arguments: {{path: out}}}}
routingtable: [in.outbox -> out.inbox]
"""
    Path("b.yaml").write_text(text, encoding, newline="\r\n")
    assert Router(load("b.yaml")).run().ok
    return json_lines("out")[-1]


def test_every_mistake_is_reported_together_with_its_line():
    assert problems("""
        modules:
          read:
            module: input.fil
          fresh:
            module: flow.fresh
            arguments:
              timout: 5
              timeout: soon
              timeout_payload:
                text: "{{ oops"
          write:
            module: output.file
            protocol: jsn
          other: {module: output.null, module_functions: {}}
          fresh: {module: output.null}
          _mine: {module: output.null}
          env: {module: output.file, arguments: {path: "${UNSET_VARIABLE}"}}
        routingtable:
          - fresh.outbx -> write.inbox
          - fresh.inbox -> wirte.inbox
          - fresh.failed -> write.inbox
          - fresh.outbox => write.inbox
          - {route: fresh.outbox -> write.inbox, overflow: spill}
        protocol: {}
    """) == [
        "b.yaml:3: unknown module 'input.fil'; did you mean 'input.file'?",
        "b.yaml:7: unknown argument 'timout'; did you mean 'timeout'?",
        "b.yaml:8: timeout: 'soon' is not a duration such as 90, '5 minutes' or '1h30m'",
        "b.yaml:10: bad template: unexpected end of template, expected 'end of print statement'.",
        "b.yaml:11: the argument 'path' is missing",
        "b.yaml:13: unknown protocol 'jsn'; did you mean 'json'?",
        "b.yaml:14: unknown key 'module_functions'; did you mean 'functions'?",
        "b.yaml:15: 'fresh' is already set on line 4",
        "b.yaml:16: a module's name cannot start with _ or hold a dot: '_mine'",
        "b.yaml:17: the environment variable UNSET_VARIABLE is not set",
        "b.yaml:19: fresh: unknown queue 'outbx'; did you mean 'outbox'?",
        "b.yaml:20: fresh.inbox: the module reads it, so it belongs to the right of the arrow",
        "b.yaml:20: unknown module 'wirte'; did you mean 'write'?",
        "b.yaml:21: fresh: unknown queue 'failed'; did you mean '_failed'?",
        "b.yaml:22: write a route as 'module.queue -> module.queue', not 'fresh.outbox => write.inbox'",
        "b.yaml:23: overflow: unknown choice 'spill'; choose from block, disk, drop",
        "b.yaml:24: unknown section 'protocol'; did you mean 'protocols'?",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "found nothing"),
        ("modules: {}", "'routingtable' is missing"),
        ("modules:\n\ta: 1", "b.yaml:2: indent with spaces, not tabs"),
        ("a: {{ data }}", "put quotes around a template"),
        ("a: {{ data }} more", "put quotes around a template"),
        ("a: {b: ${NAME}}", "put quotes around a value that holds ${NAME}"),
        ("a: !!python/object/apply:os.getpid []", "is not allowed"),
        ("a: " + "[" * 101 + "]" * 101, "nested deeper"),
        pytest.param("a: " + "[" * 100_000, "nest", id="very deep"),
        ("a: &a [*a]", "with its aliases"),
        ("a:\n  b:\xa0c\n  d: e", "no-break space"),
        ("a: &a {<<: {<<: *a}}", "with its aliases"),
        ("a: !!seq x", "expected a sequence"),
        ("a: !!map [x]", "is not allowed"),
        ("!!set x: 1", "expected a mapping"),
        ("a: !!int ''", "not a valid int"),
        ("```yaml\nmodules: {}\n```", "b.yaml:1: remove the ``` lines"),
        ("modules: {1.5: {module: output.null}}", "put quotes around it"),
        ('modules: {a: {module: "a\\0.py:f"}}', "unknown module"),
        ("modules: {a: {module: output.stdout, arguments: {selection: [a]}}}", "expected text, got a list"),
        pytest.param(
            "modules: {a: {module: output.file, arguments: {max_size: %s}}}" % ("9" * 400), "not a size", id="9"
        ),
        ("lookups: {}", "Wishbone 2"),
        ("modules: {a: {module: wishbone.input.file}}", "did you mean 'input.file'? (names of three parts"),
        ("modules: {a: {module: ./absent.py:f}}", "there is no file"),
        ("modules: {a: {module: flow.fanout, functions: {outbox: []}}}", "unknown incoming queue 'outbox'"),
        ("modules: {}\ntemplate_functions: {env: {function: pid}}", "default template function"),
        ("modules: {}\ntemplate_functions: {f: {function: cycle, arguments: {array: [1]}}}", "did you mean 'values'"),
        ("modules: {a: {module: flow.funnel}}\nroutingtable: [a.outbox -> a.x, a.outbox -> a.x]", "already routed"),
    ],
)
def test_a_wrong_file_names_the_cause(text, message):
    assert any(message in problem for problem in problems(text))


def test_a_bomb_of_aliases_is_refused():
    text = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12))
    assert "with its aliases" in problems(text)[0]


def test_only_true_and_false_are_booleans():
    text = "{on: x, country: NO, at: 22:30, zip: 01234, day: 2026-01-02, t: True, n: ~, f: 1.5, i: -1_000}"
    assert payload_of(text) == {
        "on": "x", "country": "NO", "at": "22:30", "zip": "01234", "day": "2026-01-02",
        "t": True, "n": None, "f": 1.5, "i": -1000
    }  # fmt: skip


def test_anchors_and_merges():
    assert payload_of("[&base {a: 1, b: 1}, {<<: *base, b: 2}]")[1] == {"a": 1, "b": 2}
    merged = payload_of("{<<: [{a: 1, b: 1}, {c: 2, b: 2}], d: 3}")
    assert list(merged.items()) == [("c", 2), ("b", 1), ("a", 1), ("d", 3)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(encoding):
    assert payload_of("é", encoding) == "é"


@pytest.mark.parametrize("value", ['>a"b: #c', "{{ 1 }} {% {#", "${OTHER}", "123", "a{{{b\n", "x\n{{"])
def test_the_environment_arrives_unchanged(monkeypatch, value):
    monkeypatch.setenv("PW", value)
    assert payload_of("${PW}  # ${UNSET_VARIABLE}") == value


def test_a_variable_that_is_not_utf_8_counts_in_the_fingerprint(monkeypatch):
    def fingerprint(path):
        monkeypatch.setenv("IN", path)
        return load(write("b.yaml", "modules: {a: {module: input.file, arguments: {path: '${IN}'}}}")).fingerprint()

    assert fingerprint("caf\udce9") == fingerprint("caf\udce9") != fingerprint("caf\udce8")


def test_environment_defaults_and_literals(monkeypatch):
    monkeypatch.setenv("N", "2")
    assert payload_of("${UNSET_VARIABLE:-a b} $${N} $N {{ ${N} * 2 }}") == "a b ${N} $N 4"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(90, 90), ("0.5", 0.5), ("5 minutes", 300), ("1h30m", 5400), ("1 hour and 5 seconds", 3605), ("250ms", 0.25)],
)
def test_durations(text, seconds):
    assert to_seconds(text) == seconds


@pytest.mark.parametrize("text", ["-1", "5 parsecs", "1h30", "nan", "inf", "", True, None])
def test_not_durations(text):
    with pytest.raises(ValueError, match="not a duration"):
        to_seconds(text)


def test_code_is_relative_to_the_file_and_data_to_the_working_directory(cli):
    write("conf/helper.py", "SUFFIX = '!'")
    write(
        "conf/steps.py", "from helper import SUFFIX\ndef shout(data, times: int = 1):\n    return data + SUFFIX * times"
    )
    write("in", "a\n")
    modules = {"in": module("input.file", path="in"), "shout": module("./steps.py:shout", times="${N}")}
    cli.start(bootstrap(modules | {"out": module("output.file", path="out")}, path="conf/b.yaml"), N="2")
    assert lines("out") == ["a!!"]


def test_named_protocols_and_module_functions(cli):
    write(
        "mine.py", "import wishbone\nclass Double(wishbone.ModuleFunction):\n  def apply(self, event): event.data *= 2"
    )
    output = module("output.stdout", "sorted", payload={"b": "{{ data }}", "a": "{{ tags }}"})
    bootstrap(
        {
            "in": module("wishbone.module.input.stdin", "semicolons"),
            "out": output | {"functions": {"inbox": ["upper", "tag", "double"]}},
        },
        protocols={
            "semicolons": {"protocol": "wishbone.protocol.decode.json", "arguments": {"delimiter": ";"}},
            "sorted": {"protocol": "wishbone.protocol.encode.json", "arguments": {"sort_keys": True}},
        },
        module_functions={
            "upper": {"function": "wishbone.function.module.uppercase"},
            "tag": {"function": "append", "arguments": {"data": "{{ data }}"}},
            "double": {"function": "./mine.py:Double"},
        },
    )
    result = cli.start(stdin='"x";5', status=1)
    assert result.stdout == '{"a":["X"],"b":"XX"}\n'
    assert "data is a number, not text" in result.stderr


def test_the_main_job(cli):
    write("in", "".join(f'{{"n": {n}, "status": {(200, 404, 503)[n % 3]}}}\n' for n in range(30_000)))
    cli.start(ROOT / "benchmarks/jobs/route.yaml", IN="in", OUT="sorted")
    for first, (name, status) in enumerate({"ok": 200, "warning": 404, "error": 503}.items()):
        assert json_lines(f"sorted/{name}.jsonl") == [
            {"n": n, "status": status, "env": "prod"} for n in range(first, 30_000, 3)
        ]
