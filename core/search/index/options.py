"""What a search of the index is asked for, beside its query."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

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
    most_bytes: int | None = None  # For all of a call's replies. Context gives way first, and then hits.

    def __post_init__(self) -> None:
        if not 1 <= self.limit <= MAX_LIMIT:
            raise CtxtopError(f"The limit must be from 1 to {MAX_LIMIT:,}.")
        if not 0 <= self.context <= MAX_CONTEXT:
            raise CtxtopError(f"The context must be from 0 to {MAX_CONTEXT} lines.")
        if self.order not in ("rank", "file"):
            raise CtxtopError("The order is either rank or file.")

    def narrowed(self, size: int) -> "SearchOptions | None":
        """What to try after replies of this size. None if they fit, or if nothing less can be asked for."""
        if self.most_bytes is None or size <= self.most_bytes:
            return None
        share = min(self.most_bytes / size, 0.8)
        if self.context:
            return replace(self, context=int(self.context * share))
        return replace(self, limit=max(int(self.limit * share), 1)) if self.limit > 1 else None
