"""A search of files in terms that are the same for every agent's tool and every program."""

from typing import Literal

from msgspec import Struct

Syntax = Literal["ripgrep", "basic", "extended", "perl", "fixed"]
"""How a pattern is read. `basic` and `extended` are those of `grep` and `grep -E`."""


class SearchRequest(Struct, frozen=True, kw_only=True):
    """What was asked for. The defaults are ripgrep's."""

    program: str
    """`rg`, `grep`, `git grep`, `find`, `fd`, `Select-String` or the like. Empty for an agent's own tool."""
    folder: str
    """Where relative paths start."""
    paths: tuple[str, ...] = ()
    """The files and folders to search, which may hold a shell's wildcards. With none, `folder`."""
    patterns: tuple[str, ...] = ()
    """Any one of them makes a match."""
    syntax: Syntax = "ripgrep"
    by_name: bool = False
    """It looks for files by their names and reads none of them."""
    matches_whole_path: bool = False
    """In a search by name, `patterns` are tried on a file's folders too."""
    globs: tuple[str, ...] = ()
    """As in a .gitignore: one with no slash matches at any depth. `!` before one leaves files out."""
    globs_start_at_path: bool = False
    """A glob with a slash starts at each of `paths`, and not at `folder`."""
    path_globs: tuple[str, ...] = ()
    """Each must match the whole path as it is printed, or must not after `!`. `*` matches slashes too."""
    types: tuple[str, ...] = ()
    """ripgrep's names for kinds of file, such as `py`."""
    finds: Literal["files", "folders", "both"] = "files"
    max_depth: int | None = None
    ignores_case: bool = False
    whole_words: bool = False
    multiline: bool = False
    encoding: str = ""
    """How to decode the files, where ripgrep would not guess it. `binary` reads on past NUL bytes."""
    sees_hidden: bool = False
    sees_ignored: bool = False
    shows: Literal["lines", "names", "counts", "parts", "nothing"] = "lines"
    limit: int | None = None
    """The most lines that the reply may have."""
    piped_through: str = ""
    """A later program of the pipeline that may drop matches, such as `grep -v test`."""
    obstacle: str = ""
    """Why the search cannot be tried again, as a clause: "it has a shell variable". Empty if it can."""

    @property
    def query(self) -> str:
        """The pattern, or for a search by name the glob."""
        wanted = [glob for glob in (*self.globs, *self.path_globs) if not glob.startswith("!")]
        if self.by_name and not self.patterns:
            return " ".join(wanted) or "*"
        return "|".join(self.patterns)


class Reply(Struct, frozen=True):
    """A tool's result without what the agent wrote around it."""

    lines: list[str]
    exit_code: int | None = None
    is_cut: bool = False
    """A note in it says that there was more."""
