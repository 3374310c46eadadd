"""The outcome of one check, as `doctor --json` lists it."""

from msgspec import Struct

from ctxtop.core.agents.integration import Health


class Check(Struct):
    name: str
    status: Health
    detail: str
    remedy: str = ""
