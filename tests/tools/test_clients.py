"""How scripts/clients judges, with a scripted program in place of real ones."""

import sys

import pytest

from clients.main import main
from clients.trial import Client, Launch

PROGRAM = """
import os, sys
side = os.environ.get("SIDE", "theirs")
print(os.environ.get(f"{side}_log", ""), file=sys.stderr)
print(os.environ.get(f"{side}_output", "cat\\n3 4"))
sys.exit(int(os.environ.get(f"{side}_exit", "0")))
"""
SESSION = "tenon: info: session: model.onnx: cpu took 3 nodes; steps: 3, threads: 1"


@pytest.mark.parametrize(
    ("script", "settings", "code", "words"),
    [
        ({}, {}, 0, "cpu took 3 nodes"),
        ({"ours_output": "cat\n3 4.0001"}, {}, 0, "2.0e-05"),
        ({"ours_output": "cat\n3 4.01"}, {}, 1, "the numbers differ"),
        ({"ours_output": "cat\n3 nan"}, {}, 1, "the numbers differ"),
        ({"ours_output": "cat\n3"}, {}, 1, "the numbers differ"),
        ({"ours_output": "dog\n3 4"}, {}, 1, "ONNX Runtime answers 'cat'"),
        ({}, {"expected": "dog"}, 1, "expected an answer with 'dog'"),
        ({"ours_log": ""}, {}, 1, "cpu took no node"),
        ({}, {"provider": "openvino"}, 1, "openvino took no node"),
        ({"ours_exit": "3"}, {}, 1, "it ended with 3"),
        ({"theirs_exit": "3"}, {}, 2, "fails on ONNX Runtime"),
        ({"theirs_log": SESSION}, {}, 2, "from ONNX Runtime itself"),
    ],
)
def test_verdicts(script, settings, code, words, capsys):
    client = Client(
        "one",
        lambda _: Launch([sys.executable, "-c", PROGRAM], {"ours_log": SESSION} | script),
        way=lambda launch, _: launch.with_variables(SIDE="ours"),
        **{"expected": "cat"} | settings,
    )
    assert main([], {"one": client}) == code
    assert words in "".join(capsys.readouterr())
