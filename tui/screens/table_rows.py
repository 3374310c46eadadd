"""The rows of the table of sessions. On a narrow screen columns go, and then a row takes two lines."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from textual.content import Content

from ctxtop.core.api.top import State
from ctxtop.core.base.text import ago, folder_name, one_line, plural, short_count
from ctxtop.core.model.listing import Listing
from ctxtop.core.views.top import LiveSession, advice_words, money, state_words
from ctxtop.core.views.verdict import cache_countdown
from ctxtop.tui.colours import (
    ACCENT,
    BAD,
    DIM,
    KEY,
    VERDICT_STYLES,
    WARN,
    gauge,
    in_column,
    spread,
    state_mark,
)
from ctxtop.tui.widgets.rows import Row, note

ONE_LINE_COLUMNS = 92
_CACHE_ENDS_SOON_SECONDS = 120


class Columns(NamedTuple):
    """Each column's width. One of 0 is left out."""

    session: int
    agent: int
    state: int
    window: int
    growth: int
    cache: int
    cost: int
    advice: int

    @classmethod
    def within(cls, width: int) -> "Columns":
        wide, medium = width >= 150, width >= 118
        fixed = cls(
            session=0,
            agent=11 if medium else 0,
            state=13,
            window=30 if wide else 22 if medium else 20,
            growth=6,
            cache=9,
            cost=7,
            advice=36 if wide else 13,
        )
        return fixed._replace(session=width - sum(each + 1 for each in fixed if each) - 1)


_HEADINGS = ("SESSION", "AGENT", "STATE", "WINDOW", "A CALL", "CACHE", "COST", "ADVICE")
_RIGHT_ALIGNED = ("growth", "cache", "cost")


def heading_line(width: int) -> Content:
    return _in_columns([Content.styled(name, DIM) for name in _HEADINGS], Columns.within(width))


def live_rows(sessions: Iterable[LiveSession], width: int, now: float) -> Iterator[Row]:
    for session in sessions:
        yield from _rows_of(session, False, width, now)
        helpers = list(session.with_subagents())[1:]
        finished = [each for each in helpers if each.state is State.IDLE and not each.is_loading]
        for helper in helpers:
            if helper not in finished:
                yield from _rows_of(helper, True, width, now)
        if finished:
            cost = sum(each.cost_usd or 0 for each in finished)
            yield note(
                f" └ {plural(len(finished), 'finished sub-agent')}" + (f", {money(cost)}" if cost else "")
            )


def clock_words(session: LiveSession, now: float) -> tuple[str, str]:
    """What changes in a session's row with nothing but the time."""
    state = state_words(session.state, session.state_since, now)
    return state, cache_countdown(session.cache_expires_at, now)


def older_row(listing: Listing) -> Row:
    return Row(partial(_draw_older, listing), str(listing.location), listing)


def _rows_of(session: LiveSession, is_subagent: bool, width: int, now: float) -> Iterator[Row]:
    if width >= ONE_LINE_COLUMNS:
        yield Row(partial(_draw_whole, session, is_subagent, now), session.path, session)
    else:
        yield Row(partial(_draw_first, session, is_subagent, now), session.path, session)
        yield Row(partial(_draw_second, session, now))


def _draw_whole(session: LiveSession, is_subagent: bool, now: float, width: int) -> Content:
    columns, growth = Columns.within(width), session.growth_per_call_tokens
    cells = [
        _name(session, is_subagent),
        Content.styled("sub-agent" if is_subagent else session.agent_title, DIM),
        _state(session, now),
        _window(session, columns.window),
        Content.styled(f"+{short_count(growth)}" if growth else "", DIM),
        _cache(session, now),
        Content(_cost(session)),
        _advice(session, columns.advice),
    ]
    return _in_columns(cells, columns)


def _draw_first(session: LiveSession, is_subagent: bool, now: float, width: int) -> Content:
    facts = Content.assemble(_state(session, now), f" {_cost(session):>7}")
    return spread(_name(session, is_subagent), facts, width)


def _draw_second(session: LiveSession, now: float, width: int) -> Content:
    window = Content.assemble("   ", _window(session, min(34, width - 30)), "  ")
    window += _advice(session, width - window.cell_length - 10)
    return spread(window, _cache(session, now), width)


def _draw_older(listing: Listing, width: int) -> Content:
    name = Content.assemble((f"{listing.project_name[:20]} ", ACCENT), one_line(listing.title or listing.id))
    facts = Content.assemble(
        (f"{listing.agent:>11} " if width > 70 else "", DIM),
        f"{short_count(listing.prompt_tokens):>6}",
        (f" {ago(listing.modified):>10}", DIM),
    )
    return spread(name, facts, width)


def _name(session: LiveSession, is_subagent: bool) -> Content:
    if is_subagent:
        return Content.assemble((" └ ", DIM), session.title or one_line(session.id))
    project = (f"{folder_name(session.project)[:20]} ", KEY)
    return Content.assemble(project, session.title or ("new session", DIM))


def _state(session: LiveSession, now: float) -> Content:
    if session.is_loading:
        return Content()
    return state_mark(session.state, state_words(session.state, session.state_since, now))


def _window(session: LiveSession, width: int) -> Content:
    size, room = f"{short_count(round(session.prompt_tokens, -3) or session.prompt_tokens):>5}", width - 11
    if session.fill is None or not session.window_tokens:
        return Content(f"{'':{room}} {size}     ")
    bar = gauge(session.composition, session.window_tokens, session.compacts_at_tokens, room)
    return Content.assemble(bar, f" {size} ", (f"{session.fill:>4.0%}", DIM))


def _cost(session: LiveSession) -> str:
    return "" if session.cost_usd is None else money(session.cost_usd)


def _cache(session: LiveSession, now: float) -> Content:
    ends_soon = 0 < (session.cache_expires_at or 0) - now < _CACHE_ENDS_SOON_SECONDS
    return Content.styled(cache_countdown(session.cache_expires_at, now), WARN if ends_soon else DIM)


def _advice(session: LiveSession, room: int) -> Content:
    style = VERDICT_STYLES[session.urgency] if session.urgency else DIM
    return Content.styled(advice_words(session, room), BAD if session.problem else style)


def _in_columns(cells: list[Content], columns: Columns) -> Content:
    shown = [
        in_column(cell, width, name in _RIGHT_ALIGNED)
        for name, cell, width in zip(Columns._fields, cells, columns, strict=True)
        if width
    ]
    return Content(" ").join(shown[:-1]) + "  " + shown[-1]
