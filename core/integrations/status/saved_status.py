"""What `status` keeps of a session between runs, so that it reads only what is new. It holds no messages."""

import os
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxtop.core.agents.agent import StatusInput
from ctxtop.core.agents.session_files import stamp_of
from ctxtop.core.analysis.prices.money import total
from ctxtop.core.analysis.prices.prices import PriceList
from ctxtop.core.base.cache_files import cache_file, read_cache, write_cache
from ctxtop.core.integrations.status.figures import StatusFigures, status_figures
from ctxtop.core.model.records import Location
from ctxtop.core.session.ledger import NotKept
from ctxtop.core.session.overrides import Override, overrides_file
from ctxtop.core.session.resuming import resume_session
from ctxtop.core.session.session import Session

# A session that cannot be resumed is read whole. If that is slow, the figures stand while it is unchanged.
_SLOW_SECONDS, _STANDING_SECONDS = 0.5, 60
# A later record can still amend the newest calls' usage.
_UNSETTLED_CALLS = 2


class _RunningCost(Struct):
    calls: int = 0
    dollars: float | None = 0.0
    prices: str = ""
    """Changes when the person's own prices do."""


class _SavedStatus(Struct):
    place: bytes = b""
    """For `resume_session`."""
    cost: _RunningCost = msgspec.field(default_factory=_RunningCost)
    figures: StatusFigures | None = None
    figures_for: str = ""
    figures_at: float = 0.0


def current_figures(
    location: Location, told: StatusInput, given: Override, *, with_cost: bool
) -> StatusFigures:
    """A session's figures, read on from where the last run stopped."""
    location = Location(Path(os.path.realpath(location.path)), location.thread)
    file, started = cache_file("status", str(location)), time.time()
    before = read_cache(file)
    try:
        saved = msgspec.msgpack.decode(before, type=_SavedStatus)
    except ValueError:
        saved = _SavedStatus()
    stamps = [stamp_of(f"{location.path}{suffix}") for suffix in ("", "-wal")]
    question = repr((stamps, told.model, told.window_tokens, given, with_cost))
    if (
        saved.figures
        and saved.figures_for == question
        and 0 <= started - saved.figures_at < _STANDING_SECONDS
    ):
        return saved.figures
    try:
        figures = _read_on(location, saved, told, given, with_cost)
    except NotKept:
        saved = _SavedStatus()
        figures = _read_on(location, saved, told, given, with_cost)
    if not saved.place and time.time() - started > _SLOW_SECONDS:
        saved.figures, saved.figures_for, saved.figures_at = figures, question, started
    if (after := msgspec.msgpack.encode(saved)) != before:
        write_cache(file, after)
    return figures


def _read_on(
    location: Location, saved: _SavedStatus, told: StatusInput, given: Override, with_cost: bool
) -> StatusFigures:
    session, saved.place = resume_session(location, saved.place)
    figures = status_figures(session, told, given)
    if not session.ledger.resumed_at:
        saved.cost = _RunningCost()
    if with_cost:
        saved.cost, figures.cost_usd = _cost(session, saved.cost, given)
    return figures


def _cost(session: Session, known: _RunningCost, given: Override) -> tuple[_RunningCost, float | None]:
    """The running total to keep, and the whole bill."""
    prices, stamp = PriceList(given), repr((given, stamp_of(str(overrides_file()))))
    known = known if known.prices == stamp else _RunningCost()
    settled = max(known.calls, len(session.ledger.entries) - _UNSETTLED_CALLS)
    added = prices.session_cost(session, settled, after=known.calls) if settled > known.calls else 0.0
    kept = _RunningCost(settled, total((known.dollars, added)), stamp)
    return kept, total((kept.dollars, prices.session_cost(session, after=settled)))
