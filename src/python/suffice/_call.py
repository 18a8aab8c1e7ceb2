"""What surrounds each call into the library: a progress bar before, and its warnings after."""

import warnings
from collections.abc import Callable
from enum import Enum
from typing import Any

from ._core import Error


class CheckFailed(UserWarning):
    """A result failed one of its own checks, as the program's exit status 3 says."""


class _Bar:
    """One bar at a time, for the stage in hand."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._stage = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm  # slow to import, and short calls never get here

            self._bar = tqdm(leave=False, disable=None, delay=0.5)
        if self._bar.disable:
            return
        if stage != self._stage or done < self._bar.n:
            self._stage = stage
            self._bar.set_description(stage, refresh=False)
            self._bar.reset()
        self._bar.total = total or None
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()


def member(function: str, choices: type[Enum], name: str | None) -> Enum | None:
    if name is not None and name not in choices.__members__:
        raise Error(f"{function}: {name!r} is not one of {', '.join(choices.__members__)}")
    return None if name is None else choices[name]


def call(
    function: Callable[..., Any], *arguments: Any, progress: Any = True, **options: Any
) -> Any:
    """`progress` is True, False, or a function of (stage, done, total)."""
    bar = _Bar()
    try:
        result = function(
            *arguments, progress=bar if progress is True else progress or None, **options
        )
    finally:
        bar.close()
    report = (
        result.get("report", result) if isinstance(result, dict) else getattr(result, "report", {})
    )
    for message in report.get("warnings", []):
        warnings.warn(message, stacklevel=3)
    for message in report.get("failures", []):
        warnings.warn(message, CheckFailed, stacklevel=3)
    return result
