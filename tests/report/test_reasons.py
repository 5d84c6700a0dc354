"""Every reason that the source can give has words, and they name only figures that it has."""

import ast
import pickle
import string
from pathlib import Path

import fixedwalk as fw
from fixedwalk.report.reasons import WORDING
from fixedwalk.support.reasons import Reason


def test_each_reason_has_the_figures_that_its_words_name():
    sources = [path.read_text("utf-8") for path in Path(fw.__file__).parent.rglob("*.py")]
    nodes = [node for source in sources if "reasons import Reason" in source for node in ast.walk(ast.parse(source))]
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "Reason"]
    assert len(calls) > 40
    for call in calls:
        first = call.args[0]
        for kind in (first.body, first.orelse) if isinstance(first, ast.IfExp) else [first]:
            if isinstance(kind, ast.Constant):
                named = {
                    name.partition("[")[0] for _, name, *_ in string.Formatter().parse(WORDING[kind.value]) if name
                }
                assert named <= {keyword.arg for keyword in call.keywords}, kind.value


def test_a_reason_is_its_words_and_keeps_its_record_through_pickling():
    reason = Reason("fixed parts", symptom=Reason("never moves"), parts=["this", "that"])
    copy = pickle.loads(pickle.dumps(reason))
    assert copy == "the chain never moves, and more bits do not change this or that"
    assert (copy.kind, copy.figures["symptom"].kind) == ("fixed parts", "never moves")
