"""Looking into JSON whose shape cannot be trusted."""

from typing import Any

Settings = dict[str, Any]


def at(value: Any, *keys: str) -> Any:
    """The value under a row of keys. None if any is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def listed(value: Any, *keys: str) -> list[Any]:
    found = at(value, *keys)
    return found if isinstance(found, list) else []
