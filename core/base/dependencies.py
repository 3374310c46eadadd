"""Recording what a piece of work read from outside, to tell later whether its result still holds.

A function that looks at the outside world, such as `file_stamp`, is marked `@tracked`. Its calls are noted
while `recording` is on. The result of the work holds for as long as those calls give the same answers.
"""

import functools
import importlib
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

Call = tuple[str, str, tuple[str | int, ...]]
"""A tracked function's module and name, and its arguments."""

Dependencies = dict[Call, int]
"""A checksum of each call's answer."""

_recorded: ContextVar[Dependencies | None] = ContextVar("recorded", default=None)
_tracked_functions: dict[tuple[str, str], Callable[..., Any]] = {}


def tracked(function: Function) -> Function:
    """Marks a function whose arguments are strings, paths or integers, and whose answer has a stable `repr`.

    Only its answer counts, and not what it read to give it. So a function that takes one value from a file
    that is often written keeps those writes from outdating anything. When it is asked again, a path comes
    as a string.
    """
    name = (function.__module__, function.__name__)
    _tracked_functions[name] = function

    @functools.wraps(function)
    def noting_the_answer(*arguments: str | int | os.PathLike[str]) -> Any:
        dependencies = _recorded.get()
        if dependencies is None:
            return function(*arguments)
        with recording():
            answer = function(*arguments)
        plain = tuple(value if isinstance(value, int) else os.fspath(value) for value in arguments)
        # The first answer is kept, so that a file which grows while it is being read outdates the result.
        dependencies.setdefault((*name, plain), _checksum(answer))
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
        self._answers: dict[Call, int] = {}

    def still_hold(self, dependencies: Dependencies) -> bool:
        for call, checksum in dependencies.items():
            if call not in self._answers:
                self._answers[call] = _checksum(_ask_again(call))
            if self._answers[call] != checksum:
                return False
        return True


def _ask_again(call: Call) -> object:
    module, name, arguments = call
    if (module, name) not in _tracked_functions and module.startswith("ctxtop."):
        importlib.import_module(module)  # Importing it registers its tracked functions.
    return _tracked_functions[module, name](*arguments)


def _checksum(answer: object) -> int:
    return zlib.crc32(ascii(answer).encode())
