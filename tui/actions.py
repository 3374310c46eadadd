"""Every action, once. The bindings, the palette, the key bar and the help all come from this table."""

from typing import NamedTuple


class Action(NamedTuple):
    id: str
    keys: str
    shown_as: str
    title: str
    hint: str = ""
    """Its name on the key bar."""
    tab: str = ""
    """The tab that carries it out, which is brought forward first. Otherwise the main screen does."""


PANES = {"Session": ("window",)}

GROUPS: dict[str, tuple[Action, ...]] = {
    "Calls": (
        Action("previous_call", "left,h", "←", "Previous call"),
        Action("next_call", "right,l", "→", "Next call"),
        Action("back_ten", "shift+left,left_square_bracket", "[", "Back ten calls"),
        Action("on_ten", "shift+right,right_square_bracket", "]", "On ten calls"),
        Action("first_call", "g", "g", "First call"),
        Action("follow", "f,G", "f", "Follow the newest call", "follow"),
        Action("biggest_step", "b", "b", "Jump to the biggest step", "biggest step"),
        Action("next_compaction", "c", "c", "Jump to the next compaction", "compaction"),
        Action("zoom", "z", "z", "Chart: the whole session, or a column for each call", tab="window"),
    ),
    "Sessions": (
        Action("pick_session", "s", "s", "Open another session", "sessions"),
        Action("open_newest", "n", "n", "Open the session that has just started"),
        Action("open_demo", "d", "d", "Open the demo, when there is no session"),
    ),
    "View": (
        Action("window", "1", "1", "Window: what fills each call", tab="window"),
        Action("other_pane", "tab,shift+tab", "tab", "Next pane, or next tab when narrow"),
        Action("read", "v", "v", "Read the selection at full size", "view"),
        Action("back", "escape", "esc", "Back: out of the viewer, the search box or a sub-agent"),
        Action("switch_theme", "t", "t", "Switch between dark and light"),
        Action("help", "question_mark,f1", "?", "Help", "help"),
        Action("quit", "q", "q", "Quit"),
    ),
}
ACTIONS = {action.id: action for group in GROUPS.values() for action in group}
