import pytest

from ctxtop.core.model.subcommands import command_names
from ctxtop.core.model.tools import ToolUse


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (
            ["workmux capture a", "sleep 5 && workmux capture b | tail", "workmux list", "workmux --help"],
            ["workmux capture", "workmux capture", "workmux list", "workmux"],
        ),
        (["tmux capture-pane -p"], ["tmux capture-pane"]),
        (["greet ann", "greet bob", "greet eve"], ["greet"] * 3),
        (["lint src", "lint a.py", "lint docs/b.py"], ["lint"] * 3),
        (["grep retry a", "grep retry b", "ls src"], ["grep", "grep", "ls"]),
        (
            ["git diff", "npm run build", "python app.py serve"],
            ["git diff", "npm run build", "python app.py"],
        ),
    ],
)
def test_a_program_has_subcommands_if_the_session_runs_it_so(lines, expected):
    names = command_names(ToolUse("Bash", id=str(place), command=line) for place, line in enumerate(lines))
    assert [names[line] for line in lines] == expected
