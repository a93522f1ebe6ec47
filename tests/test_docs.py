"""The examples in the docs run."""

import re
import runpy

import pytest

from support import ROOT, write
from wishbone import Router, load
from wishbone.testing import Harness

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in PAGES
        # The examples of the reference are run by test_conformance.py.
        if page.name != "reference.md"
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M))
    ]


@pytest.mark.parametrize("text", blocks("yaml"))
def test_a_bootstrap_example_is_valid(text, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", text):
        monkeypatch.setenv(name, "secret")
    assert Router(load(write("example.yaml", text))).routes


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs(code):
    names = runpy.run_path(write("example.py", code))
    if "Total" in names:
        with Harness(names["Total"]) as total:
            total.send(1, -5, 2)
            total.advance(60)
            assert (total.data(), total.data("refunds")) == ([3], [-5])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
