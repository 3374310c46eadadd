"""Every action, once. The bindings, the palette, the key bar and the help all come from this table."""

from typing import NamedTuple

from textual.binding import Binding


class Hint(NamedTuple):
    """An entry of the key bar."""

    action: str
    key: str
    words: str


class Action(NamedTuple):
    id: str
    """The screen carries it out in its method `action_<id>`."""
    keys: str
    shown_as: str
    title: str
    hint: str = ""
    """Its name on the key bar."""

    @property
    def binding(self) -> Binding:
        return Binding(self.keys, self.id, self.title, show=False, id=self.id)


GROUPS: dict[str, tuple[Action, ...]] = {
    "Calls": (
        Action("previous_call", "left,h", "←", "Previous call; in Usage, day"),
        Action("next_call", "right,l", "→", "Next call; in Usage, day"),
        Action("back_ten", "shift+left,left_square_bracket", "[", "Back ten calls"),
        Action("on_ten", "shift+right,right_square_bracket", "]", "On ten calls"),
        Action("previous_prompt", "comma,less_than_sign", ",", "Previous prompt; in Usage, period"),
        Action("next_prompt", "full_stop,greater_than_sign", ".", "Next prompt; in Usage, period"),
        Action("first_call", "g", "g", "First call"),
        Action("follow", "f,G", "f", "Follow the newest call"),
        Action("biggest_step", "b", "b", "Jump to the biggest step", "biggest step"),
        Action("next_compaction", "c", "c", "Jump to the next compaction", "compaction"),
        Action(
            "regroup", "r", "r", "Group the window or the bill another way, or rank the prompts", "regroup"
        ),
        Action("zoom", "z", "z", "Chart: the whole session, or a column for each call"),
    ),
    "Tabs": (
        Action("window", "1", "1", "Window: what fills each call"),
        Action("advice", "2", "2", "Advice: compact now or not, and what to type"),
        Action("searches", "3", "3", "Searches: those that the agent made, and why any missed"),
        Action("tools", "4", "4", "Tools: what each tool and server costs"),
        Action("prompts", "5", "5", "Prompts: what each of yours added and cost"),
        Action("usage", "6,u", "6", "Usage: what it all cost, why, and what to change", "usage"),
        Action("search", "7", "7", "Search: the index and the transcript"),
        Action("sources", "8", "8", "Sources: what is stored"),
        Action("probe", "9", "9", "Probe: the planted-word test"),
    ),
    "Usage": (
        Action("period", "d", "d", "The bill of the last 30, 7, 1 or 90 days", "days"),
        Action("scope", "o", "o", "Widen the bill or the search to other sessions and projects", "scope"),
        Action(
            "apply_fix",
            "a",
            "a",
            "Apply a change, after a preview; in Search, the explanation's fix",
            "apply",
        ),
        Action("undo", "U", "U", "Undo the last change that was applied", "undo"),
    ),
    "Search": (
        Action("find", "slash", "/", "Search the index and the transcript", "search"),
        Action("why", "w", "w", "Explain why the search missed", "why"),
        Action("run_probe", "p", "p", "Probe a file with planted words", "probe"),
    ),
    "Keep and delete": (
        Action("index", "i", "i", "Index a file, a folder or this session's results", "index"),
        Action("share", "A", "A", "Share the selection with agents, or make it private again", "share"),
        Action("copy", "y", "y", "Copy the line that compacts, or the selected setting", "copy"),
        Action("mark", "m", "m", "Mark or unmark the selection, to export, search or purge", "mark"),
        Action("mark_call", "M", "M", "Mark or unmark the selected call for export"),
        Action("export", "e", "e", "Export to a file or the clipboard", "export"),
        Action(
            "purge", "x", "x", "Purge the marked sources, or the selected source, folder or store", "purge"
        ),
        Action("purge_named", "X", "X", "Purge by folder, pattern or session", "by pattern"),
    ),
    "Sessions": (
        Action("pick_session", "s", "s", "The table of live and older sessions", "sessions"),
        Action("open_newest", "n", "n", "Open the other session that you have typed in"),
        Action("pin", "P", "P", "Stay on this session, or go where you go"),
        Action("compare", "C", "C", "Compare this session with another", "compare"),
        Action("compare_folders", "F", "F", "Compare two folders of runs"),
        Action("open_demo", "D", "D", "Open the demo, when there is no session", "demo"),
    ),
    "Table": (
        Action("open", "enter", "enter", "In the table: open the selected session", "open"),
        Action("filter", "slash", "/", "In the table: filter the live and the older sessions", "filter"),
        Action("leave", "escape", "esc", "In the table: back to the session", "back"),
    ),
    "View": (
        Action("next_pane", "tab", "tab", "Next pane, or next tab when narrow"),
        Action("previous_pane", "shift+tab", "shift+tab", "Previous pane or tab"),
        Action("maximise", "plus", "+", "Give the pane the whole screen, or give it back", "maximise"),
        Action("read", "v", "v", "Read the selection at full size", "view"),
        Action(
            "back",
            "escape",
            "esc",
            "Back: out of the viewer, the search box or a sub-agent, or to the table",
            "back",
        ),
        Action("bell", "B", "B", "Ring when it is time to compact, or stop ringing", "bell"),
        Action("switch_theme", "t", "t", "Switch between dark and light"),
        Action("help", "question_mark,f1", "?", "Help", "help"),
        Action("stop", "S", "S", "Stop indexing, probing or comparing"),
        Action("quit", "q", "q", "Quit", "quit"),
    ),
}
ACTIONS = {action.id: action for group in GROUPS.values() for action in group}
SESSION_ACTIONS = [action for action in ACTIONS.values() if action not in GROUPS["Table"]]
TABLE_ACTIONS = [*GROUPS["Table"], ACTIONS["bell"], ACTIONS["help"], ACTIONS["quit"]]


def hints_for(*actions: str) -> list[Hint]:
    return [Hint(name, ACTIONS[name].shown_as, ACTIONS[name].hint) for name in actions]
