"""Keeps small models that the tests run, with their inputs, for tests/mutation to spoil.

The tests reach every operator, fusion and type, and a new test brings its own specimens.
"""

import functools
import os
import pickle
import zlib
from pathlib import Path

import numpy as np
import onnx

MOST_BYTES = 48 << 10
MOST_OF_A_TEST = 8


def is_plain(value):
    if isinstance(value, list):
        return all(map(is_plain, value))
    return value is None or type(value) in (np.ndarray, dict)


def collecting(run, folder, test):
    """Wraps InferenceSession.run. A specimen's name begins with a hash of its operators."""
    kinds = []

    def keep(model, feeds):
        content = pickle.dumps((model, feeds))
        if len(content) > MOST_BYTES:
            return
        nodes = onnx.load_from_string(model).graph.node
        kind = zlib.crc32(repr(sorted({node.op_type for node in nodes})).encode())
        if kinds.count(kind) < 2:
            name = f"{kind:08x}-{zlib.crc32(test.encode()):08x}-{len(kinds)}"
            Path(folder, name).write_bytes(content)
            kinds.append(kind)

    @functools.wraps(run)
    def wrapper(self, output_names, input_feed, run_options=None):
        outputs = run(self, output_names, input_feed, run_options)
        model = self._model_bytes
        is_new = not vars(self).get("_is_collected") and len(kinds) < MOST_OF_A_TEST
        # The tests' own plugins break the rules on purpose.
        is_wanted = is_new and "TENON_PLUGIN_PATH" not in os.environ and type(input_feed) is dict
        if is_wanted and model and len(model) < MOST_BYTES:
            self._is_collected = True
            if all(map(is_plain, input_feed.values())):
                keep(model, input_feed)
        return outputs

    return wrapper
