"""The one-line strips of things to click: a pane's tabs, and the keys at the foot of the screen."""

from collections.abc import Sequence

from rich.text import Text
from textual import events

from ctxtop.tui.actions import ACTIONS
from ctxtop.tui.colours import Colours, spread
from ctxtop.tui.widgets.base import Lines

_RAISED = str.maketrans("123456789", "¹²³⁴⁵⁶⁷⁸⁹")


class _ClickBar(Lines):
    _ends: Sequence[tuple[int, str]] = ()

    def _join(self, parts: list[tuple[str, Text]]) -> Text:
        line, ends = Text(), []
        for action, text in parts:
            line.append_text(text)
            ends.append((line.cell_len, action))
        self._ends = ends
        return line

    async def on_click(self, event: events.Click) -> None:
        if action := next((action for end, action in self._ends if event.x < end), ""):
            await self.screen.run_action(action)


class TabBar(_ClickBar):
    actions: Sequence[str] = ()
    """Those that bring each tab forward."""
    active = ""

    def draw(self, width: int, colours: Colours) -> list[Text]:
        parts = []
        tight = sum(len(name) + 4 for name in self.actions) > width
        for name in self.actions:
            key, title = ACTIONS[name].shown_as, name.capitalize()
            key = key.translate(_RAISED) if tight else f"{key} "
            chosen = name == self.active
            text = Text.assemble(
                " ", (key, colours.dim), (title, "bold underline" if chosen else colours.dim)
            )
            parts.append((name, text.append("" if tight else " ")))
        return [self._join(parts)]


class KeyBar(_ClickBar):
    hints: Sequence[str] = ()
    status = ""
    typing = False
    """Keys go to a text box, so they are no commands."""
    stepping = False
    offers_help = True

    def draw(self, width: int, colours: Colours) -> list[Text]:
        status = Text(self.status, colours.warn)
        status.truncate(width * 2 // 3, overflow="ellipsis")
        if self.typing:
            parts = [
                ("search", _hint("enter", "results", colours)),
                ("scope", _hint("tab", "scope", colours)),
                ("back", _hint("esc", "back", colours)),
            ]
        else:
            parts = []
            if self.stepping:
                parts.append(("previous_call", _hint("←→", "call", colours)))
                parts.append(("previous_prompt", _hint(",.", "prompt", colours)))
            parts += [
                (name, _hint(ACTIONS[name].shown_as, ACTIONS[name].hint, colours))
                for name in (*self.hints, *(("quit", "help") if self.offers_help else ()))
            ]
        while len(parts) > 1 and sum(text.cell_len for _, text in parts) + status.cell_len + 1 >= width:
            del parts[-2]  # Help stays, as it lists the rest.
        return [spread(self._join(parts), status, width - 1)]


def _hint(key: str, name: str, colours: Colours) -> Text:
    return Text.assemble(" ", (key, f"bold {colours.accent}"), " ", (name, colours.dim), " ")
