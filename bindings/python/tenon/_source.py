"""Where a session's model came from, so that it can be loaded again, here or on another machine."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Protocol, TypeAlias

from tenon._errors import Fail, InvalidArgument


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...


Model: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | _Message"


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        facts = os.stat(path)
    except (OSError, ValueError):
        return None
    return facts.st_size, facts.st_mtime_ns


class Source:
    """A path or bytes. One of `path` and `content` is None."""

    def __init__(self, model: Any) -> None:
        self.path: str | None = None  # As it was given.
        self.content: bytes | None = None
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._external: dict[str, str] = {}  # From the model's name for a file to its path.
        if isinstance(model, str | os.PathLike):
            self.path = os.fsdecode(model)
            self._absolute = (
                os.path.join(os.getcwd(), self.path) if not os.path.isabs(self.path) else self.path
            )
        elif isinstance(model, bytes | bytearray | memoryview):
            self.content = bytes(model)
        elif hasattr(model, "SerializeToString"):
            self.content = model.SerializeToString()
        else:
            raise InvalidArgument(f"expected a model's path or bytes, found {type(model).__name__}")

    def locate(self) -> str:
        """Its path, also once the current folder is another."""
        assert self.path is not None
        return (
            self.path
            if os.path.abspath(self.path) == os.path.abspath(self._absolute)
            else self._absolute
        )

    def note_files(self, external: Iterable[str], folder_for_bytes: str) -> None:
        """Once it has been loaded, with the names of the external data that lie in a folder."""
        folder = os.path.dirname(self._absolute) if self.path else os.path.abspath(folder_for_bytes)
        self._external = {name: os.path.join(folder, name) for name in external}
        paths = [*self._external.values(), *([self._absolute] if self.path else [])]
        self._stamps = {path: _stamp(path) for path in paths}

    def read(self) -> tuple[bytes, dict[str, bytes]]:
        """The model and its external data, as they were loaded."""
        contents = {}
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                raise Fail(f"{path} has changed or gone since the session was made")
            with open(path, "rb") as file:
                contents[path] = file.read()
        external = {name: contents[path] for name, path in self._external.items()}
        return contents[self._absolute] if self.content is None else self.content, external
