"""The outcome of one check."""

from dataclasses import dataclass
from typing import Literal

# `absent`: something optional is not there. `warning`: it works, but needs attention.
Status = Literal["ok", "absent", "warning", "failed"]


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    status: Status
    detail: str
    remedy: str = ""
