"""The threads of run_async."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


@functools.cache
def _executor(_process: int) -> ThreadPoolExecutor:
    """A forked child has none of its parent's threads. Python waits for these before it exits."""
    return ThreadPoolExecutor(max(2, len(os.sched_getaffinity(0))), "tenon")


def start(
    run: Callable[[], list[Any]],
    callback: Callable[[list[Any], Any, str], object] | None,
    user_data: object,
) -> Future[list[Any]]:
    def report(outputs: list[Any], message: str) -> None:
        try:
            if callback is not None:
                callback(outputs, user_data, message)
        except Exception as error:  # There is nobody to raise it to.
            sys.excepthook(type(error), error, error.__traceback__)

    def work() -> list[Any]:
        try:
            outputs = run()
        except Exception as error:
            report([], str(error) or type(error).__name__)
            raise
        report(outputs, "")
        return outputs

    return _executor(os.getpid()).submit(work)
