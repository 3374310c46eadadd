"""The top of the screen: which session this is, how full its window is, and how long that will last."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.text import Text

from ctxtop.core.base.text import one_line, short_count
from ctxtop.core.model.records import folder_name
from ctxtop.tui.colours import Colours, spread
from ctxtop.tui.widgets.base import Lines

if TYPE_CHECKING:
    from ctxtop.core.session.limits import Limits
    from ctxtop.core.session.reconciler import Entry
    from ctxtop.core.session.session import Session
    from ctxtop.tui.workspace import SessionState

_WIDEST_GAUGE = 60


class Header(Lines):
    def __init__(self, watched: SessionState) -> None:
        super().__init__()
        self._watched = watched

    def draw(self, width: int, colours: Colours) -> list[Text]:
        session, entry = self._watched.session, self._watched.entry
        name = Text.assemble(
            (" ctxtop  ", f"bold {colours.accent}"), _describe(session, entry, self._watched)
        )
        lines = [spread(name, self._state(width, colours), width - 1)]
        if session and entry:
            lines.append(_fill(session, entry, width - 1, colours))
        return lines

    def _state(self, width: int, colours: Colours) -> Text:
        watched = self._watched
        if watched.progress is not None:
            return Text(f"loading {watched.progress:.0%}", colours.warn)
        if watched.problem:
            return Text(
                "✗ file unreadable" if watched.session else "waiting",
                colours.bad if watched.session else colours.dim,
            )
        if watched.pinned:
            total = f" of {watched.calls}" * (width > 70)
            return Text(f"‖ call {watched.number}{total} · f follows", colours.warn)
        verdict = f"{watched.verdict}  " if watched.verdict else ""
        return Text.assemble(
            (verdict, f"bold {colours.warn}" if watched.urgent else colours.dim), ("● live", colours.good)
        )


def _describe(session: Session | None, entry: Entry | None, watched: SessionState) -> str:
    if session is None:
        return ""
    model = (entry.call.model if entry else "").removeprefix("claude-")
    parts = (
        folder_name(session.reader.cwd),
        "sub-agent" * bool(watched.parents),
        session.reader.title,
        model,
    )
    return one_line(" · ".join(filter(None, parts)))


def _fill(session: Session, entry: Entry, width: int, colours: Colours) -> Text:
    from ctxtop.core.analysis.advice.forecast import forecast_at

    forecast = forecast_at(session, entry.number)
    limits = forecast.limits
    line = Text.assemble(
        (f" {'~' * (not entry.call.usage.reported) + short_count(entry.prompt_tokens):>6}", "bold")
    )
    if not limits.window_tokens:
        return line.append(" tokens; this model's window is unknown", colours.dim)
    line.append(f" of {'' if limits.recorded else '~'}{short_count(limits.window_tokens)} ", colours.dim)
    outlook = Text(f" {entry.prompt_tokens / limits.window_tokens:>4.0%}  ")
    # The gauge keeps its width as the figures beside it change, so that it can be read as it moves.
    room = max(6, min(_WIDEST_GAUGE, (width - 40) // 2))
    whole = forecast.words
    count = whole.partition(" in ")[2]
    # The figures must not be what is cut off.
    for words in (whole, whole.removeprefix("auto-"), f"{count} left" if count else whole):
        if line.cell_len + room + outlook.cell_len + len(words) <= width:
            break
    outlook.append(words, colours.dim)
    return Text.assemble(line, _gauge(entry, limits, room, colours), outlook)


def _gauge(entry: Entry, limits: Limits, width: int, colours: Colours) -> Text:
    per_cell = (limits.window_tokens or 1) / width
    gauge, total = Text(), 0
    for category, tokens in entry.composition.items():
        total += tokens
        gauge.append("█" * (round(total / per_cell) - len(gauge)), colours.of(category))
    trigger = min(width - 1, int((limits.compacts_at_tokens or 0) / per_cell))
    for cell in range(len(gauge), width):
        gauge.append(
            *(
                ("│", f"{colours.warn} on {colours.faint}")
                if trigger and cell == trigger
                else ("░", f"{colours.faint} on {colours.faint}")
            )
        )
    return gauge
