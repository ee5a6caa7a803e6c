"""An evaluation as JUnit XML, for CI."""

import re
from xml.etree import ElementTree

from agents_stream.core.jsonio import as_text
from agents_stream.evaluation.history import STOPPED, Evaluation
from agents_stream.evaluation.sequences import describe

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def junit_xml(evaluation: Evaluation, passing_score: float) -> str:
    suite = ElementTree.Element("testsuite", name=evaluation.flow, tests=str(len(evaluation.cases)))
    owner = ".".join(filter(None, (evaluation.flow, evaluation.node)))
    for case in evaluation.cases:
        element = ElementTree.SubElement(
            suite, "testcase", classname=owner, name=case.name, time=str(case.seconds)
        )
        if case.errors:
            ElementTree.SubElement(element, "error", message="; ".join(case.errors))
        elif case.status == STOPPED:
            ElementTree.SubElement(element, "error", message="The evaluation was stopped.")
        elif round(case.score or 0, 9) < passing_score:
            failure = ElementTree.SubElement(
                element, "failure", message=f"It scored {case.score:.2f}."
            )
            grades = [f"{name}: {grade.score} {grade.note}" for name, grade in case.grades.items()]
            sides = [f"expected: {as_text(case.expected)}", f"output: {as_text(case.output)}"]
            events = [f"event {n}: {describe(each)}" for n, each in enumerate(case.events, 1)]
            failure.text = "\n".join([*sides, *events, *grades])
    for kind in ("failure", "error"):
        suite.set(f"{kind}s", str(len(suite.findall(f"testcase/{kind}"))))
    return _NOT_XML.sub("\ufffd", ElementTree.tostring(suite, "unicode")) + "\n"
