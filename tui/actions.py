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
    """The tab that carries it out, which is brought forward first."""
    module: str = ""
    """Or the module in `handlers` that does. With neither, the main screen does."""


PANES = {"Session": ("window", "tools", "advice"), "Index": ("search", "probe", "sources")}

GROUPS: dict[str, tuple[Action, ...]] = {
    "Calls": (
        Action("previous_call", "left,h", "←", "Previous call", module="calls"),
        Action("next_call", "right,l", "→", "Next call", module="calls"),
        Action("back_ten", "shift+left,left_square_bracket", "[", "Back ten calls", module="calls"),
        Action("on_ten", "shift+right,right_square_bracket", "]", "On ten calls", module="calls"),
        Action("first_call", "g", "g", "First call", module="calls"),
        Action("follow", "f,G", "f", "Follow the newest call", "follow", module="calls"),
        Action("biggest_step", "b", "b", "Jump to the biggest step", "biggest step", module="calls"),
        Action("next_compaction", "c", "c", "Jump to the next compaction", "compaction", module="calls"),
        Action("zoom", "z", "z", "Chart: the whole session, or a column for each call", tab="window"),
    ),
    "Tabs": (
        Action("window", "1", "1", "Window: what fills each call", tab="window"),
        Action("tools", "2", "2", "Tools: what each tool and server costs", tab="tools"),
        Action("advice", "3", "3", "Advice: compact now or not, and what is lost", tab="advice"),
        Action("search", "4", "4", "Search: the index and the transcript", tab="search"),
        Action("probe", "5", "5", "Probe: the planted-word test", tab="probe"),
        Action("sources", "6", "6", "Sources: what is stored", tab="sources"),
    ),
    "Search": (
        Action("find", "slash", "/", "Search the index and the transcript", "search", "search"),
        Action("why", "w", "w", "Explain why the search missed", "why", "search"),
        Action("apply_fix", "a", "a", "Apply the explanation's fix", "fix", "search"),
        Action("audit", "u", "u", "Check the searches that the agent made", "audit", "search"),
        Action("run_probe", "p", "p", "Probe a file with planted words", "probe", "probe"),
    ),
    "Keep and delete": (
        Action("index", "i", "i", "Index a file, a folder or this session's results", "index", "sources"),
        Action("keep", "K", "K", "Index the results that a compaction would lose", "keep results", "advice"),
        Action("mark", "m", "m", "Mark or unmark the selection for export", "mark", module="exporting"),
        Action("mark_call", "M", "M", "Mark or unmark the selected call for export", module="exporting"),
        Action("export", "e", "e", "Export to a file or the clipboard", "export", module="exporting"),
        Action("purge", "x", "x", "Purge the selected source or store", "purge", module="store_changes"),
    ),
    "Sessions": (
        Action("pick_session", "s", "s", "Open another session", "sessions", module="sessions"),
        Action("open_newest", "n", "n", "Open the session that has just started", module="sessions"),
        Action("compare", "C", "C", "Compare this session with another", "compare", module="comparing"),
        Action("compare_folders", "F", "F", "Compare two folders of runs", module="comparing"),
        Action("open_demo", "d", "d", "Open the demo, when there is no session", "demo", module="sessions"),
    ),
    "View": (
        Action("next_pane", "tab", "tab", "Next pane, or next tab when narrow"),
        Action("previous_pane", "shift+tab", "shift+tab", "Previous pane or tab"),
        Action("read", "v", "v", "Read the selection at full size", "view"),
        Action("back", "escape", "esc", "Back: out of the viewer, the search box or a sub-agent", "back"),
        Action("switch_theme", "t", "t", "Switch between dark and light"),
        Action("help", "question_mark,f1", "?", "Help", "help"),
        Action("stop", "S", "S", "Stop indexing, probing or comparing", module="stopping"),
        Action("quit", "q", "q", "Quit", "quit", module="stopping"),
    ),
}
ACTIONS = {action.id: action for group in GROUPS.values() for action in group}
