"""The top of the screen: which session this is, how full its window is, and what to do about it."""

import time

from rich.text import Text

from ctxtop.core.api.causes import composition_of
from ctxtop.core.api.outlook import Outlook
from ctxtop.core.api.session import Session
from ctxtop.core.base.text import one_line, plural, short_count
from ctxtop.core.model.records import folder_name
from ctxtop.core.views.top import money, state_words
from ctxtop.tui.colours import Colours, gauge, spread, state_mark, verdict_style
from ctxtop.tui.widgets.base import Lines
from ctxtop.tui.workspace import SessionState

_WIDEST_GAUGE = 60


class Header(Lines):
    def __init__(self, watched: SessionState) -> None:
        super().__init__()
        self._watched = watched

    def on_mount(self) -> None:
        self.set_interval(1, self.redraw_if_changed)  # The state's age and the cache's go by the clock.

    def draw(self, width: int, colours: Colours) -> list[Text]:
        watched, width = self._watched, width - 1
        session, outlook = watched.session, watched.outlook
        state = self._state(width, colours)
        name = Text.assemble((" ctxtop  ", f"bold {colours.accent}"))
        if session:
            name.append_text(self._describe(session, width - name.cell_len - state.cell_len - 1, colours))
        lines = [spread(name, state, width)]
        if session and (watched.calls or watched.next_window):
            lines.append(self._fill(outlook, width, colours))
        if session and outlook:
            lines.append(self._advice(session, outlook, width, colours))
        return lines

    def _describe(self, session: Session, room: int, colours: Colours) -> Text:
        watched = self._watched
        model = (watched.entry.call.model if watched.entry else "").removeprefix("claude-")
        project = folder_name(session.folders[-1]) if session.folders else ""
        parts = (project, watched.visiting, session.reader.title, model)
        line = Text(one_line(" · ".join(filter(None, parts))))
        if session.title and room - line.cell_len > 12:
            line.append(f"  {session.title}", colours.dim)
        return line

    def _state(self, width: int, colours: Colours) -> Text:
        watched = self._watched
        if watched.progress is not None:
            return Text(f"loading {watched.progress:.0%}", colours.warn)
        if watched.problem:
            return (
                Text("✗ file unreadable", colours.bad) if watched.session else Text("no session", colours.dim)
            )
        if watched.selected:
            total = f" of {watched.calls}" if width > 70 else ""
            return Text(f"‖ call {watched.number}{total} · f follows", colours.warn)
        line = Text()
        if watched.is_pinned and watched.other:
            line.append("pinned  ", colours.dim)
        if activity := watched.activity:
            now = time.time()
            state, since = activity.state_at(now)
            if activity.busy_subagents and width > 70:
                line.append(f"{plural(activity.busy_subagents, 'sub-agent')} at work  ", colours.dim)
            line.append_text(state_mark(state, state_words(state, since, now, in_full=width > 70), colours))
        return line

    def _fill(self, outlook: Outlook | None, width: int, colours: Colours) -> Text:
        watched = self._watched
        entry = None if watched.shows_next_window else watched.entry
        composition = entry.composition if entry else composition_of(watched.next_window)
        size, mark = sum(composition.values()), "" if entry and entry.call.usage.reported else "~"
        line = Text.assemble((f" {mark + short_count(size):>6}", "bold"))
        if outlook is None:
            return line.append(" tokens" if entry else " tokens so far, before the first call", colours.dim)
        if not (window := outlook.window_tokens):
            return line.append(" tokens; this model's window is unknown", colours.dim)
        doubt = "?" if outlook.forecast.limits.is_unsure else ""
        line.append(f" of {short_count(window)}{doubt} ", colours.dim)
        rest = Text(f" {size / window:>4.0%}  ")
        # The gauge keeps its width as the figures beside it change, so that it can be read as it moves.
        room = max(6, min(_WIDEST_GAUGE, (width - 36) // 2))
        fits = line.cell_len + room + rest.cell_len + len(outlook.calls_left_words) <= width
        rest.append(outlook.calls_left_words if fits else outlook.calls_left_short, colours.dim)
        return Text.assemble(
            line, gauge(composition, window, outlook.compacts_at_tokens, room, colours), rest
        )

    def _advice(self, session: Session, outlook: Outlook, width: int, colours: Colours) -> Text:
        watched, urgency = self._watched, outlook.verdict.urgency
        facts = []
        if not watched.selected and outlook.cache_words:
            facts.append(f"cache {outlook.cache_words}")
        if not watched.selected and watched.cost_usd is not None:
            facts.append(money(watched.cost_usd))
        label = Text.assemble((f" {outlook.label}", verdict_style(urgency, colours)))
        key = Text()
        if urgency:
            command = (
                session.agent.compact_command if session.agent.compact_takes_instruction else "the brief"
            )
            key = Text.assemble("  ", ("y", f"bold {colours.accent}"), (f" copies {command}", colours.dim))
        # What to do matters most, then why, then the figures at the right.
        choices = [
            (outlook.reason, facts),
            (outlook.reason, facts[1:] if urgency else facts),
            (outlook.short_reason, facts),
        ]
        for reason, shown in (*choices, (outlook.short_reason, [])):
            side = Text(" · ".join(shown), colours.dim)
            line = Text.assemble(label, f"  {reason}" if reason else "", key)
            if line.cell_len + side.cell_len + 2 <= width:
                return spread(line, side, width)
        return Text.assemble(label, key)
