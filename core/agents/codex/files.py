"""A former home, until its last importer has moved."""

from ctxtop.core.agents.codex.items import injected_name

__all__ = ["injected_name"]
