"""Recording what a piece of work read from outside, to tell later whether its result still holds.

A function that looks at the outside world, such as `file_stamp`, is marked `@tracked`. Its calls are noted
while `recording` is on. The result of the work holds for as long as those calls give the same answers.
"""

import functools
import importlib
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

Dependencies = dict[str, int]
"""A checksum of each tracked call's answer. A call is its module, function and arguments, joined by NULs."""

_recorded: ContextVar[Dependencies | None] = ContextVar("recorded", default=None)
_tracked_functions: dict[tuple[str, str], Callable[..., Any]] = {}


def tracked(function: Function) -> Function:
    """Marks a function whose arguments are strings or paths, and whose answer has a stable `repr`.

    Only its answer counts, and not what it read to give it. So a function that takes one value from a file
    that is often written keeps those writes from outdating anything.
    """
    name = (function.__module__, function.__name__)
    _tracked_functions[name] = function

    @functools.wraps(function)
    def noting_the_answer(*arguments: str | os.PathLike[str]) -> Any:
        dependencies = _recorded.get()
        if dependencies is None:
            return function(*arguments)
        with recording():
            answer = function(*arguments)
        # The first answer is kept, so that a file which grows while it is being read outdates the result.
        call = "\0".join([*name, *(os.fspath(argument) for argument in arguments)])
        dependencies.setdefault(call, _checksum(answer))
        return answer

    return cast(Function, noting_the_answer)


@contextmanager
def recording() -> Iterator[Dependencies]:
    """Collects the tracked calls that this thread makes."""
    dependencies: Dependencies = {}
    token = _recorded.set(dependencies)
    try:
        yield dependencies
    finally:
        _recorded.reset(token)


class DependencyChecker:
    """Checks many results at one moment. A call that they share, as for a settings file, is made once."""

    def __init__(self) -> None:
        self._answers: dict[str, int | None] = {}

    def still_hold(self, dependencies: Dependencies) -> bool:
        for call, checksum in dependencies.items():
            if call not in self._answers:
                self._answers[call] = _ask_again(call.split("\0"))
            if self._answers[call] != checksum:
                return False
        return True


def _ask_again(call: Iterable[str]) -> int | None:
    """The checksum of a call's answer now. None if it is no call of a tracked function."""
    module, name, *arguments = call
    if (module, name) not in _tracked_functions and module.startswith("ctxtop."):
        importlib.import_module(module)
    function = _tracked_functions.get((module, name))
    try:
        return _checksum(function(*arguments)) if function else None
    except TypeError:  # An argument had a NUL in it, as a folder named in a transcript may.
        return None


def _checksum(answer: object) -> int:
    return zlib.crc32(ascii(answer).encode())
