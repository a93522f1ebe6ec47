"""Outcomes of tests as JUnit XML."""

from xml.etree.ElementTree import Element, ElementTree, SubElement

from wishbone.actor.log import printable
from wishbone.rehearsal.cases import Outcome


def write_junit(outcomes: list[Outcome], path: str) -> None:
    root = Element("testsuites")
    for file in dict.fromkeys(outcome.file for outcome in outcomes):
        own = [outcome for outcome in outcomes if outcome.file == file]
        failures = sum(bool(outcome.failure) for outcome in own)
        suite = SubElement(root, "testsuite", name=file, tests=str(len(own)), failures=str(failures))
        for outcome in own:
            case = SubElement(
                suite, "testcase", classname=file, name=printable(outcome.name), time=f"{outcome.seconds:.3f}"
            )
            if outcome.failure:
                lines = list(map(printable, outcome.failure.splitlines()))
                SubElement(case, "failure", message=lines[0]).text = "\n".join(lines)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
