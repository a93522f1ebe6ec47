import os
import shutil
import subprocess
import sys

import pytest

from support import ROOT, bootstrap, module, write

# Taken before each test gets its own home, so that pip finds its settings and cache.
REAL_ENVIRONMENT = dict(os.environ)


@pytest.mark.timeout(600)
def test_the_example_plugin_in_a_clean_environment(tmp_path):
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, "source", ignore=ignored)
    subprocess.run([sys.executable, "-m", "venv", "venv"], check=True)
    install = ["venv/bin/pip", "install", "--quiet", "--no-compile", "./source", "./source/examples/plugin", "pytest"]
    subprocess.run(install, check=True, env=REAL_ENVIRONMENT)
    shutil.copytree("source/examples/plugin/tests", "plugin_tests")
    shutil.rmtree("source")
    subprocess.run(["venv/bin/pytest", "--quiet", "plugin_tests"], check=True)
    modules = {"in": module("input.stdin"), "reverse": module("example.module.process.reverse")}
    command = [
        "venv/bin/wishbone",
        "start",
        "--config",
        bootstrap(modules | {"out": module("output.stdout", selection="data")}),
    ]
    assert subprocess.check_output(command, input="stressed\n", text=True) == "desserts\n"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise RuntimeError('no licence')", "RuntimeError: no licence"),
        ("raise SystemExit(3)", "SystemExit"),
        ("def (", "SyntaxError"),
        ("from wishbone.module import ProcessModule", "written for Wishbone 3; docs/wishbone3.md"),
        ("from wishbone.actor import Actor", "written for Wishbone 3"),
        ("from wishbone.event import Event", "written for Wishbone 3"),
    ],
)
def test_a_broken_plugin_breaks_only_its_own_pipelines(cli, code, message):
    write("site/broken-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: broken\nVersion: 1.0\n")
    write("site/broken-1.0.dist-info/entry_points.txt", "[wishbone_contrib.module.process]\nbroken = broken:Broken\n")
    write("site/broken.py", code)
    listed = cli.run("list", PYTHONPATH="site").stdout
    assert "wishbone.module.flow.fanout" in listed
    assert "Broken: cannot load wishbone_contrib.module.process.broken" in listed
    cli.start(bootstrap({"in": module("input.stdin")}), PYTHONPATH="site")
    config = bootstrap({"mine": module("wishbone_contrib.module.process.broken")})
    assert message in cli.start(config, status=2, PYTHONPATH="site").stderr


def test_show_describes_a_module_in_a_file(cli):
    manual = cli.run("show", f"{ROOT}/examples/plugin/example_reverse.py:Reverse").stdout
    assert '| `field` | field path | `"data"` | The text. |' in manual
