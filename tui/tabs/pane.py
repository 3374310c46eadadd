"""One side of the screen: a bar of tabs, and the tab that is in front."""

from collections.abc import Sequence
from typing import TypeVar

from textual.app import ComposeResult
from textual.widget import Widget

from ctxtop.tui.tabs.base import Tab
from ctxtop.tui.widgets.bars import TabBar
from ctxtop.tui.workspace import Workspace

SomeTab = TypeVar("SomeTab", bound=Tab)


class Pane(Widget):
    def __init__(self, title: str, actions: Sequence[str], workspace: Workspace) -> None:
        """`actions` are those that bring each of its tabs forward."""
        super().__init__()
        self.border_title = title
        self.actions = actions
        self.bar = TabBar()
        self.front: Tab | None = None
        self._workspace = workspace

    def compose(self) -> ComposeResult:
        yield self.bar

    async def bring_forward(self, kind: type[SomeTab]) -> SomeTab:
        """Shows the tab of that kind, which is made when it is first wanted."""
        if self.front:
            self.front.display = False
        tab = next((child for child in self.children if isinstance(child, kind)), None)
        if tab is None:
            tab = kind(self._workspace)
            await self.mount(tab)
        self.front = tab
        self.bar.active = kind.ACTION
        tab.display = True
        self.bar.redraw()
        tab.sync()
        return tab
