"""Failures that are the user's to fix. Front ends show the message alone, with no traceback."""

import os


class CtxtopError(Exception):
    """Bad input or usage. The message is one clear line that names the cause."""


class NothingFound(CtxtopError):
    """The request was sound, but there is nothing to show."""


class Cancelled(Exception):
    """A long job stopped because its caller asked it to."""


def describe_os_error(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def describe_bug(error: BaseException) -> str:
    """Where an unexpected error arose. Its message is left out, as that may quote a transcript."""
    import traceback

    frames = traceback.extract_tb(error.__traceback__)[-6:]
    places = "".join(f"\n  {'/'.join(f.filename.split(os.sep)[-3:])}:{f.lineno} in {f.name}" for f in frames)
    return f"Internal error ({type(error).__name__}). Please report it with these lines:{places}"


def check_choices(what: str, given: list[str], known: tuple[str, ...]) -> None:
    """Raises `CtxtopError` for the first value that is not a known one."""
    for value in given:
        if value not in known:
            raise CtxtopError(f"There is no {what} {value!r}. Choose from {', '.join(filter(None, known))}.")
