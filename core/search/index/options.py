"""What a search of the index is asked for, beside its query."""

from typing import Literal

from msgspec import Struct

from ctxtop.core.base.errors import CtxtopError

DEFAULT_LIMIT = 3
MAX_LIMIT = 1000
MAX_CONTEXT = 200

Order = Literal["rank", "file"]


class SearchOptions(Struct, frozen=True):
    limit: int = DEFAULT_LIMIT
    context: int = 0  # Lines to add before and after each slice.
    order: Order = "rank"
    regex: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.limit <= MAX_LIMIT:
            raise CtxtopError(f"The limit must be from 1 to {MAX_LIMIT:,}.")
        if not 0 <= self.context <= MAX_CONTEXT:
            raise CtxtopError(f"The context must be from 0 to {MAX_CONTEXT} lines.")
        if self.order not in ("rank", "file"):
            raise CtxtopError("The order is either rank or file.")
