"""The base of every result that `--json` prints and that the Python API returns."""

from msgspec import Struct


class Document(Struct, kw_only=True):
    """A subclass raises `schema_version` when it removes a key or changes what one means."""

    schema_version: int = 1
