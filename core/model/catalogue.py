"""Looking a model up in genai-prices, which is imported only when nothing else has the answer."""

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@functools.lru_cache(256)
def listing_of(model: str) -> "ModelInfo | None":
    from genai_prices.data_snapshot import get_snapshot

    # Gateways and clouds wrap the maker's id: `anthropic/claude-opus-4.6`, `us.anthropic.claude-…-v1:0`.
    bare = re.sub(r"^.*(/|anthropic\.)|(-v\d(:\d)?|@.*|\[1m\])$", "", model.lower())
    for name in (model, bare, bare.replace(".", "-") if "claude" in bare else bare):
        try:
            return get_snapshot().find_provider_model(name, None, None, None)[1]
        except LookupError:
            continue
    return None
