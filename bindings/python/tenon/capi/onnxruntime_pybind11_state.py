"""All that `tenon` has, under the name of onnxruntime's native module."""

from tenon import *  # noqa: F403
