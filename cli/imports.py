"""Halving the time that msgspec takes to import."""

import importlib
import sys


def import_msgspec_quickly() -> None:
    """Import msgspec as if `typing_extensions` were not installed, which it allows for.

    That package brings in `inspect`, at 7 ms, for backports that none of ctxtop's types need. Only the
    command line does this, because a program that imports ctxtop may have types that do.
    """
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("msgspec")
        finally:
            del sys.modules["typing_extensions"]
