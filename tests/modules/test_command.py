import os

import pytest

from support import lines, wait_until
from wishbone.testing import Harness

NASTY = [
    "a; touch x",
    "$(touch x)",
    "`touch x`",
    "'; touch x; '",
    '"; touch x; "',
    "two  words *",
    "a\ntouch x",
    "\\",
    "${HOME}",
    "",
]


def run(command, *payloads, **arguments):
    with Harness("output.command", {"command": command, **arguments}) as step:
        step.send(*payloads)
        wait_until(lambda: len(step.events("_success") + step.events("_failed")) == len(payloads))
        return step.data(), step.events("_failed")


@pytest.mark.parametrize(
    "command",
    [
        "printf '<%s>' {{ data }}",
        "printf '%s' '<{{ data }}>'",
        'printf %s "<{{ data }}>" | cat',
        "printf %s \"$(printf '<%s>' {{ data }})\"",
        "printf %s \"$(printf %s '<{{ data }}>')\"",
        "f() { printf %s \\<{{ data }}\\>; }; (f)",
        "{% for one in [data] %}printf '<%s>' {{ one }}{% endfor %}",
        "# don't {{ data }}\nprintf '<%s>' {{ data }} # it's \"done",
        ": a#'b' $# \\ #'\n'; printf '<%s>' {{ data }}",
        "printf %s \"$(case a in b) ;; (c) ;; a) printf '<%s>' {{ data }};; esac)\"",
        'printf %s "$(case a in a) printf "<";; esac){{ data }}>"',
        'printf %s "$(: case a; printf "<"){{ data }}>"',
        "cat <<END\n<{{ data }}>\nEND",
        "cat <<-END | cat\n\t$(printf '<%s>' {{ data }})\n\tEND",
        "cat <<'END'\n<{{ data }}>\nEND",
        ": <<A <<\\B\ndon't\nA\n\"\nB\nprintf '<%s>' {{ data }}",
        ": $((1 << 2))\nprintf '<%s>' {{ data }}",
        ["printf", "<%s>", "{{ data }}"],
    ],
)
def test_a_value_is_one_word_of_data_wherever_it_stands(command):
    assert run(command, *NASTY) == ([f"<{value}>" for value in NASTY], [])
    assert not os.path.exists("x")


def test_a_quoted_here_document_expands_nothing_but_values():
    assert run("cat <<'END'\n$HOME `a` \\ '{{ data }}'\nEND\necho b", "$x")[0] == ["$HOME `a` \\ '$x'\nb"]


def test_the_event_is_on_stdin_and_output_flows_on():
    assert run("cat > in; echo é $NAME", {"a": 1}, environment={"NAME": "{{ data }}"})[0] == ['é {"a":1}']
    assert lines("in") == ['{"a":1}']
    assert run("true", "x" * 1_000_000) == ([""], [])


@pytest.mark.parametrize(
    ("command", "payload", "message"),
    [
        ("echo why >&2; exit 3", "", "status 3: why"),
        (["absent-program"], "", "cannot run absent-program"),
        ("echo {{ data }}", "a\0b", "NUL"),
        pytest.param("echo {{ data }}", "x" * 3_000_000, "too long", id="huge"),
    ],
)
def test_what_fails_an_event(command, payload, message):
    assert message in run(command, payload)[1][0].errors["module"][2]


def test_at_the_timeout_the_command_and_its_children_are_killed():
    os.mkfifo("held")
    reader = os.open("held", os.O_RDONLY | os.O_NONBLOCK)
    _, [failed] = run("sleep 100 > held & wait", "", timeout=0.3)
    assert "took more than 0.3 s" in failed.errors["module"][2]
    os.set_blocking(reader, True)
    assert os.read(reader, 1) == b""
    os.close(reader)


def test_status_75_is_retried():
    with Harness("output.command", {"command": "test -e tried || { touch tried; exit 75; }"}) as step:
        step.send("x")
        wait_until(lambda: step.advance(1) or step.events("_success"))
        assert step.events("_success")[0].tmp["module"] == {"status": 0, "stderr": ""}
