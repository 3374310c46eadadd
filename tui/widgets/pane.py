"""One side of the screen: a bar of tabs, and the tab that is in front."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.widget import Widget

from ctxtop.tui.widgets.bars import TabBar

if TYPE_CHECKING:
    from ctxtop.tui.tabs.base import Tab
    from ctxtop.tui.workspace import Workspace


class Pane(Widget):
    def __init__(self, title: str, names: Sequence[str], workspace: Workspace) -> None:
        super().__init__()
        self.border_title = title
        self.names = names
        self.bar = TabBar()
        self.tabs: dict[str, Tab] = {}
        self._workspace = workspace

    @property
    def front(self) -> Tab | None:
        return self.tabs.get(self.bar.active)

    def compose(self) -> ComposeResult:
        yield self.bar

    async def bring_forward(self, name: str) -> Tab:
        """A tab's module is imported when it is first wanted, to keep start-up quick."""
        if self.front:
            self.front.display = False
        self.bar.active = name
        self.bar.redraw()
        if name not in self.tabs:
            module = importlib.import_module(f"ctxtop.tui.tabs.{name}")
            self.tabs[name] = getattr(module, f"{name.capitalize()}Tab")(self._workspace)
            await self.mount(self.tabs[name])
        self.tabs[name].display = True
        self.tabs[name].sync()
        return self.tabs[name]
