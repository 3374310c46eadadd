"""The rows of the table of sessions. On a narrow screen columns go, and then a row takes two lines."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

from rich.text import Text

from ctxtop.core.api.top import State
from ctxtop.core.base.text import ago, one_line, plural, short_count
from ctxtop.core.model.records import Listing, folder_name
from ctxtop.core.views.top import LiveSession, advice_words, money, state_words
from ctxtop.core.views.verdict import cache_countdown
from ctxtop.tui.colours import Colours, gauge, spread, state_mark, verdict_style
from ctxtop.tui.widgets.rows import Row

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
            cache=8,
            cost=7,
            advice=36 if wide else 13,
        )
        return fixed._replace(session=width - sum(each + 1 for each in fixed if each) - 1)


_HEADINGS = ("SESSION", "AGENT", "STATE", "WINDOW", "A CALL", "CACHE", "COST", "ADVICE")
_RIGHT_ALIGNED = (4, 5, 6)


def heading_line(width: int, colours: Colours) -> Text:
    return _in_columns([Text(name, colours.dim) for name in _HEADINGS], Columns.within(width))


def live_rows(sessions: Iterable[LiveSession], width: int, now: float) -> Iterator[Row]:
    for session in sessions:
        yield from _rows_of(session, False, width, now)
        helpers = list(session.with_subagents())[1:]
        finished = [each for each in helpers if each.state is State.IDLE and not each.is_loading]
        for helper in helpers:
            if helper not in finished:
                yield from _rows_of(helper, True, width, now)
        if finished:
            yield Row(partial(_draw_finished, finished))


def clock_words(session: LiveSession, now: float) -> tuple[str, str]:
    """What changes in a session's row with nothing but the time."""
    return state_words(session.state, session.state_since, now), cache_countdown(
        session.cache_expires_at, now
    )


def older_row(listing: Listing) -> Row:
    return Row(partial(_draw_older, listing), str(listing.location), listing)


def _rows_of(session: LiveSession, is_subagent: bool, width: int, now: float) -> Iterator[Row]:
    if width >= ONE_LINE_COLUMNS:
        yield Row(partial(_draw_whole, session, is_subagent, now), session.path, session)
    else:
        yield Row(partial(_draw_first, session, is_subagent, now), session.path, session)
        yield Row(partial(_draw_second, session, now))


def _draw_whole(session: LiveSession, is_subagent: bool, now: float, width: int, colours: Colours) -> Text:
    columns, growth = Columns.within(width), session.growth_per_call_tokens
    cells = [
        _name(session, is_subagent, colours),
        Text("sub-agent" if is_subagent else session.agent_title, colours.dim),
        _state(session, now, colours),
        _window(session, columns.window, colours),
        Text(f"+{short_count(growth)}" if growth else "", colours.dim),
        _cache(session, now, colours),
        Text("" if session.cost_usd is None else money(session.cost_usd)),
        _advice(session, columns.advice, colours),
    ]
    return _in_columns(cells, columns)


def _draw_first(session: LiveSession, is_subagent: bool, now: float, width: int, colours: Colours) -> Text:
    cost = "" if session.cost_usd is None else money(session.cost_usd)
    facts = Text.assemble(_state(session, now, colours), f" {cost:>7}")
    return spread(_name(session, is_subagent, colours), facts, width)


def _draw_second(session: LiveSession, now: float, width: int, colours: Colours) -> Text:
    window = Text.assemble("   ", _window(session, min(34, width - 30), colours), "  ")
    window.append_text(_advice(session, width - window.cell_len - 9, colours))
    return spread(window, _cache(session, now, colours), width)


def _draw_finished(finished: list[LiveSession], _: int, colours: Colours) -> Text:
    cost = sum(each.cost_usd or 0 for each in finished)
    words = plural(len(finished), "finished sub-agent") + (f", {money(cost)}" if cost else "")
    return Text(f" └ {words}", colours.dim)


def _draw_older(listing: Listing, width: int, colours: Colours) -> Text:
    name = Text.assemble(
        (f"{listing.project_name[:20]} ", colours.accent), one_line(listing.title or listing.id)
    )
    facts = Text.assemble(
        (f"{listing.agent:>11} " if width > 70 else "", colours.dim),
        f"{short_count(listing.prompt_tokens):>6}",
        (f" {ago(listing.modified):>10}", colours.dim),
    )
    return spread(name, facts, width)


def _name(session: LiveSession, is_subagent: bool, colours: Colours) -> Text:
    if is_subagent:
        return Text.assemble((" └ ", colours.dim), session.title or one_line(session.id))
    project = (f"{folder_name(session.project)[:20]} ", f"bold {colours.accent}")
    return Text.assemble(project, session.title or ("new session", colours.dim))


def _state(session: LiveSession, now: float, colours: Colours) -> Text:
    if session.is_loading:
        return Text()
    return state_mark(session.state, state_words(session.state, session.state_since, now), colours)


def _window(session: LiveSession, width: int, colours: Colours) -> Text:
    size, room = f"{short_count(round(session.prompt_tokens, -3) or session.prompt_tokens):>5}", width - 11
    if session.fill is None or not session.window_tokens:
        return Text(f"{'':{room}} {size}     ")
    bar = gauge(session.composition, session.window_tokens, session.compacts_at_tokens, room, colours)
    return Text.assemble(bar, f" {size} ", (f"{session.fill:>4.0%}", colours.dim))


def _cache(session: LiveSession, now: float, colours: Colours) -> Text:
    ends_soon = 0 < (session.cache_expires_at or 0) - now < _CACHE_ENDS_SOON_SECONDS
    return Text(cache_countdown(session.cache_expires_at, now), colours.warn if ends_soon else colours.dim)


def _advice(session: LiveSession, room: int, colours: Colours) -> Text:
    style = verdict_style(session.urgency, colours) if session.urgency else colours.dim
    return Text.assemble((advice_words(session, room), colours.bad if session.problem else style))


def _in_columns(cells: list[Text], columns: Columns) -> Text:
    line = Text()
    for place, (cell, width) in enumerate(zip(cells, columns, strict=True)):
        if width:
            cell.truncate(width, overflow="ellipsis")
            padding = " " * (width - cell.cell_len)
            line.append_text(
                Text.assemble(padding, cell) if place in _RIGHT_ALIGNED else Text.assemble(cell, padding)
            )
            line.append("  " if place == _RIGHT_ALIGNED[-1] else " ")
    line.right_crop(1)
    return line
