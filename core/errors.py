"""Failures that are the user's to fix. Front ends show the message alone, with no traceback."""


class CtxtopError(Exception):
    """Bad input or usage. The message is one clear line that names the cause."""


class NothingFound(CtxtopError):
    """The request was sound, but there is nothing to show."""


class Cancelled(Exception):
    """A long job stopped because its caller asked it to."""
