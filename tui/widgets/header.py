"""The top of the screen: which session this is, how full its window is, and what to do about it."""

import time
from operator import attrgetter

from textual.content import Content

from ctxtop.core.api.causes import composition_of
from ctxtop.core.api.session import Session
from ctxtop.core.api.top import Outlook, State
from ctxtop.core.base.text import folder_name, one_line, plural, short_count
from ctxtop.core.views.top import NEEDS_PERMISSION, doing_word, money, state_words
from ctxtop.core.views.usage import meter_words
from ctxtop.tui.actions import ACTIONS
from ctxtop.tui.colours import (
    BAD,
    DIM,
    KEY,
    LONG_METERS_COLUMNS,
    VERDICT_STYLES,
    WARN,
    gauge,
    meter_line,
    spread,
    state_mark,
)
from ctxtop.tui.widgets.base import Lines, clickable
from ctxtop.tui.workspace import FlaggedSearch, SessionState

_WIDEST_GAUGE = 60
_FLAGGED_CALLS = 12


class Header(Lines):
    def __init__(self, watched: SessionState) -> None:
        super().__init__()
        self._watched = watched

    def update(self) -> None:
        self.styles.height = 4 if self._flagged_search() else 3
        self.redraw()

    def terminal_title(self) -> str:
        """What a tab or a window list shows: whatever needs the person comes first."""
        watched = self._watched
        session = watched.session
        outlook = watched.present_outlook
        parts = []
        if watched.activity and watched.activity.needs_permission:
            parts.append(NEEDS_PERMISSION.capitalize())
        elif outlook and outlook.urgency and watched.state is not State.IDLE:
            parts.append(outlook.label)
        if session and session.folders:
            parts.append(folder_name(session.folders[-1]))
        if outlook:
            parts.append(short_count(outlook.forecast.prompt_tokens))
        return " · ".join([*parts, "ctxtop"])

    def draw(self, width: int) -> list[Content]:
        watched = self._watched
        width = width - 1
        session = watched.session
        outlook = watched.outlook
        state = self._state(width)
        name = Content.styled(" ctxtop  ", KEY)
        if session:
            name += self._describe(session, width - name.cell_length - state.cell_length - 1)
        lines = [spread(name, state, width)]
        if session and (watched.calls or watched.next_window):
            fill = self._fill(outlook, width)
            lines.append(spread(fill, self._spent(width - fill.cell_length), width))
        if session and outlook:
            lines.append(self._advice(session, outlook, width))
        if search := self._flagged_search():
            line = Content.styled(f" ✗ Call {search.call}: {search.words}", BAD)
            key = Content.assemble("  ", (ACTIONS["searches"].shown_as, KEY), (" explains", DIM))
            lines.append(clickable(line.truncate(width - key.cell_length, ellipsis=True) + key, "searches"))
        return lines

    def _flagged_search(self) -> FlaggedSearch | None:
        """The newest, for as long as the agent may still be going by it."""
        watched = self._watched
        turn = watched.turn_at(watched.calls)
        since = min(turn.prompt.first_call if turn else watched.calls, watched.calls - _FLAGGED_CALLS)
        return watched.flagged[-1] if watched.flagged and watched.flagged[-1].call >= since else None

    def _describe(self, session: Session, room: int) -> Content:
        watched = self._watched
        model = watched.entry.call.model if watched.entry else ""
        if model and not watched.selected:
            model = session.next_model
        project = folder_name(session.folders[-1]) if session.folders else ""
        parts = (project, watched.visiting, session.reader.title, model.removeprefix("claude-"))
        line = Content(one_line(" · ".join(filter(None, parts))))
        if session.title and room - line.cell_length > 12:
            return line.append_text(f"  {session.title}", DIM)
        return line

    def _state(self, width: int) -> Content:
        watched = self._watched
        if watched.progress is not None:
            return Content.styled(f"loading {watched.progress:.0%}", WARN)
        if watched.problem:
            return Content.styled(*("✗ file unreadable", BAD) if watched.session else ("no session", DIM))
        if watched.selected:
            total = f" of {watched.calls}" if width > 70 else ""
            return Content.styled(f"‖ call {watched.number}{total} · f follows", WARN)
        line = Content.styled("pinned  " if watched.is_pinned and watched.other else "", DIM)
        if activity := watched.activity:
            now = time.time()
            state, since = activity.state_at(now)
            if activity.busy_subagents and width > 70:
                line = line.append_text(f"{plural(activity.busy_subagents, 'sub-agent')} at work  ", DIM)
            doing = doing_word(state, activity.needs_permission, watched.repetition)
            line += state_mark(doing, state_words(doing, since, now, in_full=width > 70))
        return line

    def _fill(self, outlook: Outlook | None, width: int) -> Content:
        watched = self._watched
        entry = None if watched.shows_next_window else watched.entry
        composition = entry.composition if entry else composition_of(watched.next_window)
        size = sum(composition.values())
        mark = "" if entry and entry.call.usage.reported else "~"
        line = Content.styled(f" {mark + short_count(size):>6}", "bold")
        if outlook is None:
            return line.append_text(" tokens" if entry else " tokens so far, before the first call", DIM)
        if not (window := outlook.window_tokens):
            return line.append_text(" tokens; this model's window is unknown", DIM)
        doubt = "?" if outlook.forecast.limits.is_unsure else ""
        line = line.append_text(f" of {short_count(window)}{doubt} ", DIM)
        share = f" {size / window:>4.0%}  "
        # The gauge keeps its width as the figures beside it change, so that it can be read as it moves.
        room = max(6, min(_WIDEST_GAUGE, (width - 44) // 2))
        line = Content.assemble(line, gauge(composition, window, outlook.compacts_at_tokens, room), share)
        spare = width - line.cell_length - self._spent(width - line.cell_length).cell_length - 1
        choices = (outlook.calls_left_words, outlook.calls_left_short, "")
        return line.append_text(next((words for words in choices if len(words) < spare), ""), DIM)

    def _spent(self, room: int) -> Content:
        """The session's whole cost, and as much of the plan's meters as fits."""
        watched = self._watched
        cost = "" if watched.cost_usd is None else money(watched.cost_usd)
        fullest = sorted(watched.meters, key=attrgetter("used_percent"))[-1:]
        choices = [meter_words(watched.meters, short=True), meter_words(fullest, short=True)]
        if self.size.width >= LONG_METERS_COLUMNS:
            choices.insert(0, meter_words(watched.meters))
        meters = next((words for words in choices if len(words) + len(cost) + 3 <= room), "")
        return Content("  ").join(filter(None, (meter_line(meters), Content(cost))))

    def _advice(self, session: Session, outlook: Outlook, width: int) -> Content:
        watched = self._watched
        urgency = outlook.urgency
        cache = f"cache {outlook.cache_words}" if outlook.cache_words and not watched.selected else ""
        label = (f" {outlook.label}", VERDICT_STYLES[urgency])
        key = Content()
        if urgency:
            command = (
                session.agent.compact_command if session.agent.compact_takes_instruction else "the brief"
            )
            key = Content.assemble("  ", ("y", KEY), (f" copies {command}", DIM))
        # What to do matters most, then why, then the cache.
        for reason, shown in (
            (outlook.reason, cache),
            (outlook.short_reason, cache),
            (outlook.short_reason, ""),
        ):
            side = Content.styled(shown, DIM)
            line = Content.assemble(label, f"  {reason}" if reason else "", key)
            if line.cell_length + side.cell_length + 2 <= width:
                return spread(line, side, width)
        return Content.assemble(label, key)
