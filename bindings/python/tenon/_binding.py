"""I/O binding: inputs and outputs that are named once, and may lie on a device."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tenon import _native
from tenon._errors import InvalidArgument
from tenon._memory import memory_of
from tenon._types import number_of
from tenon._values import OrtValue

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from tenon._session import InferenceSession


def _at(
    device_type: str,
    device_id: int,
    element_type: int | DTypeLike,
    shape: Sequence[int],
    address: int,
) -> OrtValue:
    memory = memory_of(device_type, device_id)
    return OrtValue(
        _native.tensor_at(address, number_of(element_type), list(shape), memory, True, ())
    )


def _checked(value: object) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise InvalidArgument(f"expected an OrtValue, found {type(value).__name__}")
    return value


class IOBinding:
    """For `InferenceSession.run_with_iobinding`. Threads that share one take turns.

    It keeps arrays and OrtValues alive. What is bound by its address is the caller's to keep.
    """

    def __init__(self, session: InferenceSession) -> None:
        self._session = session._session
        self._convert = session._convert
        self._binding = _native.Binding(self._session)
        self._lock = threading.Lock()
        self._inputs: dict[str, OrtValue] = {}
        self._outputs: dict[str, OrtValue | None] = {}  # None where each run makes a new one.

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        """Takes whatever `run` does. Each run reads what a contiguous array holds then."""
        self.bind_ortvalue_input(name, OrtValue(self._convert(name, arr_on_cpu)))

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: int | DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds the contiguous tensor at an address."""
        self.bind_ortvalue_input(name, _at(device_type, device_id, element_type, shape, buffer_ptr))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Each run reads what it holds then."""
        with self._lock:
            self._binding.bind(name, _checked(ortvalue)._value, False)
            self._inputs[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: int | DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Runs write to the address. Without one, each run makes a new value on the device."""
        if buffer_ptr is None:
            with self._lock:
                self._binding.bind_output_to(name, memory_of(device_type, device_id))
                self._outputs[name] = None
        elif element_type is None or shape is None:
            raise InvalidArgument(f'output "{name}": an address needs an element_type and a shape')
        else:
            self.bind_ortvalue_output(
                name, _at(device_type, device_id, element_type, shape, buffer_ptr)
            )

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Runs write into it. It may also be an input, as a key-value cache is."""
        with self._lock:
            self._binding.bind(name, _checked(ortvalue)._value, True)
            self._outputs[name] = ortvalue if ortvalue.is_tensor() else None

    def get_outputs(self) -> list[OrtValue]:
        """As the last run left them, in the order in which they were first bound."""
        with self._lock:
            pairs = zip(self._outputs.values(), self._binding.outputs(), strict=True)
            return [bound or OrtValue(made) for bound, made in pairs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """The same as arrays, which later runs leave alone."""
        outputs = self.get_outputs()
        on_host = [output.is_tensor() and output.device_name() == "cpu" for output in outputs]
        return [
            o.numpy().copy() if shares else o.numpy()
            for o, shares in zip(outputs, on_host, strict=True)
        ]

    def clear_binding_inputs(self) -> None:
        """Unbinds them all."""
        with self._lock:
            self._binding.clear(False)
            self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Unbinds them all."""
        with self._lock:
            self._binding.clear(True)
            self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """Waits for the work that the program has queued on the session's devices."""
        self._binding.synchronize()

    def synchronize_outputs(self) -> None:
        """The same. A run leaves none of its own work unfinished."""
        self._binding.synchronize()

    def _run(self, session: _native.Session, options: _native.RunOptions | None) -> None:
        if session is not self._session:
            raise InvalidArgument("the binding is of another session, or older than set_providers")
        with self._lock:
            self._binding.run(options)
