"""Values in the notation of the `tenon` command's JSON."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """Lists and dicts that json.dumps takes. A number that is not finite becomes text."""
    if isinstance(value, np.ndarray | np.generic):
        is_narrow_float = value.dtype.kind == "V" and "float" in value.dtype.name
        return plain((value.astype(np.float32) if is_narrow_float else value).tolist())
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, complex):
        return plain([value.real, value.imag])
    if isinstance(value, float) and not np.isfinite(value):
        return json.dumps(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return plain(np.asarray(value)) if hasattr(value, "__array__") else value
