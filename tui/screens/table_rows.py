"""The rows of the table of sessions. On a narrow screen columns go, and then a row takes two lines."""

from collections.abc import Iterable, Iterator
from functools import partial

from textual.content import Content

from ctxtop.core.api.top import State
from ctxtop.core.base.text import ago, one_line, plural, short_count
from ctxtop.core.model.listing import Listing
from ctxtop.core.views.top import (
    HEADINGS,
    RIGHT_ALIGNED,
    Cells,
    LiveSession,
    advice_words,
    cells_of,
    money,
    name_words,
)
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


def _column_widths(width: int) -> dict[str, int]:
    """By heading. A column that has no room is left out, and the session's name takes what is spare."""
    is_wide = width >= 150
    is_medium = width >= 118
    widths = {
        HEADINGS.agent: 11,
        HEADINGS.state: 13,
        HEADINGS.window: 30 if is_wide else 22 if is_medium else 20,
        HEADINGS.growth: 6,
        HEADINGS.cache: 9,
        HEADINGS.cost: 7,
        HEADINGS.advice: 36 if is_wide else 13,
    }
    if not is_medium:
        del widths[HEADINGS.agent]
    gaps = len(widths) + 1
    return {HEADINGS.session: max(1, width - sum(widths.values()) - gaps), **widths}


def heading_line(width: int) -> Content:
    return _in_columns([Content.styled(heading.upper(), DIM) for heading in HEADINGS], _column_widths(width))


def live_rows(sessions: Iterable[LiveSession], width: int, now: float) -> Iterator[Row]:
    for session in sessions:
        yield from _rows_of(session, False, width, now)
        helpers = list(session.with_subagents())[1:]
        finished = [helper for helper in helpers if helper.state is State.IDLE and not helper.is_loading]
        for helper in helpers:
            if helper not in finished:
                yield from _rows_of(helper, True, width, now)
        if finished:
            cost = sum(helper.cost_usd or 0 for helper in finished)
            yield note(
                f" └ {plural(len(finished), 'finished sub-agent')}" + (f", {money(cost)}" if cost else "")
            )


def clock_words(session: LiveSession, now: float) -> tuple[str, str]:
    """What changes in a session's row with nothing but the time."""
    cells = cells_of(session, now)
    return cells.state, cells.cache


def older_row(listing: Listing) -> Row:
    return Row(partial(_draw_older, listing), str(listing.location), listing)


def _rows_of(session: LiveSession, is_subagent: bool, width: int, now: float) -> Iterator[Row]:
    if width >= ONE_LINE_COLUMNS:
        yield Row(partial(_draw_whole, session, is_subagent, now), session.path, session)
    else:
        yield Row(partial(_draw_first, session, is_subagent, now), session.path, session)
        yield Row(partial(_draw_second, session, now))


def _draw_whole(session: LiveSession, is_subagent: bool, now: float, width: int) -> Content:
    widths = _column_widths(width)
    cells = cells_of(session, now, is_subagent=is_subagent)
    styled = [
        _name(session, is_subagent),
        Content.styled(cells.agent, DIM),
        _state(session, cells),
        _window(session, cells, widths[HEADINGS.window]),
        Content.styled(cells.growth, DIM),
        _cache(session, cells, now),
        Content(cells.cost),
        _advice(session, widths[HEADINGS.advice]),
    ]
    return _in_columns(styled, widths)


def _draw_first(session: LiveSession, is_subagent: bool, now: float, width: int) -> Content:
    cells = cells_of(session, now)
    facts = Content.assemble(_state(session, cells), f" {cells.cost:>7}")
    return spread(_name(session, is_subagent), facts, width)


def _draw_second(session: LiveSession, now: float, width: int) -> Content:
    cells = cells_of(session, now)
    window = Content.assemble("   ", _window(session, cells, min(34, width - 30)), "  ")
    window += _advice(session, width - window.cell_length - 10)
    return spread(window, _cache(session, cells, now), width)


def _draw_older(listing: Listing, width: int) -> Content:
    name = Content.assemble((f"{listing.project_name[:20]} ", ACCENT), one_line(listing.title or listing.id))
    facts = Content.assemble(
        (f"{listing.agent:>11} " if width > 70 else "", DIM),
        f"{short_count(listing.prompt_tokens):>6}",
        (f" {ago(listing.modified):>10}", DIM),
    )
    return spread(name, facts, width)


def _name(session: LiveSession, is_subagent: bool) -> Content:
    lead, title = name_words(session, is_subagent)
    is_untitled = not (session.title or is_subagent)
    return Content.assemble((f"{lead} ", DIM if is_subagent else KEY), (title, DIM) if is_untitled else title)


def _state(session: LiveSession, cells: Cells) -> Content:
    return Content() if session.is_loading else state_mark(session.state, cells.state)


def _window(session: LiveSession, cells: Cells, width: int) -> Content:
    """The size and the share of the window, after a gauge if there is room for one."""
    figures = Content(cells.window).highlight_regex(r"\d+%", style=DIM)
    room = width - figures.cell_length - 1
    if room < 1:
        return figures
    if not session.window_tokens:
        return figures.pad_left(room + 1)
    bar = gauge(session.composition, session.window_tokens, session.compacts_at_tokens, room)
    return Content.assemble(bar, " ", figures)


def _cache(session: LiveSession, cells: Cells, now: float) -> Content:
    ends_soon = 0 < (session.cache_expires_at or 0) - now < _CACHE_ENDS_SOON_SECONDS
    return Content.styled(cells.cache, WARN if ends_soon else DIM)


def _advice(session: LiveSession, room: int) -> Content:
    style = VERDICT_STYLES[session.urgency] if session.urgency else DIM
    return Content.styled(advice_words(session, room), BAD if session.problem else style)


def _in_columns(cells: list[Content], widths: dict[str, int]) -> Content:
    shown = [
        in_column(cell, widths[heading], heading in RIGHT_ALIGNED)
        for heading, cell in zip(HEADINGS, cells, strict=True)
        if heading in widths
    ]
    return Content(" ").join(shown[:-1]) + "  " + shown[-1]
