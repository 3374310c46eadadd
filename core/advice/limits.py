"""How large the window is at a call, and where the agent compacts."""

import functools
from typing import NamedTuple

from ctxtop.core.session import Session


class Limits(NamedTuple):
    window_tokens: int | None
    compacts_at_tokens: int | None
    recorded: bool
    """The transcript gave the window's size. Otherwise it is inferred."""


def limits_at(session: Session, number: int) -> Limits:
    """Never smaller than a prompt that the session has already sent."""
    entry = session.ledger.entry(number)
    call, reader = entry.call, session.reader
    candidates = (call.window_tokens, *reader.usual_windows(call.model))
    window = next((size for size in candidates if size >= entry.peak), 0) or _model_limit(call.model)
    if window < entry.peak:
        return Limits(None, None, False)
    return Limits(window, reader.compacts_at(window), window == call.window_tokens)


@functools.cache
def _model_limit(model: str) -> int:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model, None, None, None)[1].context_window or 0
    except LookupError:
        return 0
