"""The exceptions, under onnxruntime's names."""


class Error(RuntimeError):
    """The base of all of Tenon's exceptions."""


class Fail(Error):
    """A failure that has no class of its own."""


class InvalidArgument(Error, ValueError):
    """An input, a name or an option is wrong."""


class NoSuchFile(Error):
    """A model's file does not exist."""


class InvalidProtobuf(Error):
    """The bytes are not an ONNX model."""


class NotImplemented(Error):
    """The model needs an operator or a feature that no provider has."""


class InvalidGraph(Error):
    """The model breaks a rule of ONNX."""


class EPFail(Error):
    """A provider cannot be found or used here."""


class NoModel(Error):
    """Never raised by Tenon, but programs catch it."""


class EngineError(Error):
    """Never raised by Tenon, but programs catch it."""


class RuntimeException(Error):
    """Never raised by Tenon, but programs catch it."""


class ModelLoaded(Error):
    """Never raised by Tenon, but programs catch it."""


class ModelLoadCanceled(Error):
    """Never raised by Tenon, but programs catch it."""


class ModelRequiresCompilation(Error):
    """Never raised by Tenon, but programs catch it."""


class NotFound(Error):
    """Never raised by Tenon, but programs catch it."""


class DeviceReset(Error):
    """Never raised by Tenon, but programs catch it."""


_BY_CODE: dict[int, type[Error]] = {
    2: InvalidArgument,
    3: NoSuchFile,
    7: InvalidProtobuf,
    9: NotImplemented,
    10: InvalidGraph,
    11: EPFail,
}


def class_of(code: int) -> type[Error]:
    """For the native module, by OrtErrorCode."""
    return _BY_CODE.get(code, Fail)


def describe(error: BaseException) -> bytes:
    """For the native module: the message of a status that stands for an exception."""
    text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
    return text.replace("\0", "\\x00").encode(errors="backslashreplace")
