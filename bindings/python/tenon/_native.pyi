from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

# Element types have ONNX's numbers.
#
# A tensor is (element type, shape, data). The data of strings is a list: of bytes in an input, and
# of str in an output. Any other is a contiguous, aligned buffer, in which elements smaller than a
# byte are packed.
PlainTensor: TypeAlias = tuple[int, Sequence[int], Any]
# A list is a sequence. A map goes in as its keys and its values, and comes out as a dict.
PlainInput: TypeAlias = PlainTensor | tuple[PlainTensor, PlainTensor] | list[PlainInput]
PlainOutput: TypeAlias = PlainTensor | dict[Any, Any] | list[PlainOutput] | None
# (kind, element type of a tensor or of a map's keys, shape, type of the content)
PlainType: TypeAlias = tuple[
    Literal["tensor", "seq", "map", "optional"], int, list[int | str | None], PlainType | None
]

class Session:
    def inputs(self) -> list[tuple[str, PlainType]]: ...
    def outputs(self) -> list[tuple[str, PlainType]]: ...
    def providers(self) -> list[str]: ...
    def steps(self) -> list[tuple[str, str, list[str]]]: ...
    def run(
        self, output_names: Sequence[str], feed: dict[str, PlainInput], /
    ) -> list[PlainOutput]: ...

def open_session(
    source: bytes,
    is_path: bool,
    optimization_level: int,
    thread_count: int,
    execution_mode: int,
    branch_thread_count: int,
    optimized_path: bytes,
    config: dict[str, str],
    providers: list[tuple[str, dict[str, str]]],
    /,
) -> Session: ...
def register_plugin_file(path: bytes, /) -> None: ...
def add_plugin_folder(path: bytes, /) -> None: ...
def plugin_folders() -> list[bytes]: ...
def version() -> str: ...
