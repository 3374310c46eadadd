"""Invented sessions and an index to try ctxtop on."""

from ctxtop.core.integrations.demo.stage import Demo, staged_demo

__all__ = ["Demo", "staged_demo"]
