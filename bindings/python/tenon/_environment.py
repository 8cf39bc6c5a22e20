"""Settings of the whole process."""

from tenon import _native


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 info, 2 warnings (the default), 3 errors and 4 none."""
    _native.set_log_level(severity)


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: the verbose level has no finer grades."""


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """For sessions whose `use_per_session_threads` is false. Only the first call counts."""
    _native.make_global_threads(intra_op_num_threads, inter_op_num_threads)


def get_version_string() -> str:
    """The release of onnxruntime whose C interface Tenon has. Its own is `tenon.__version__`."""
    return _native.onnxruntime_version()


def get_build_info() -> str:
    """Tenon's version and kind of build, for people to read."""
    return _native.build_info()


def disable_telemetry_events() -> None:
    """Has no effect: Tenon has no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect: Tenon has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect: each provider finds its vendor's wheels by itself."""
