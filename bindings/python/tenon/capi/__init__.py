"""Where programs for onnxruntime look for its exceptions."""

from tenon.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
