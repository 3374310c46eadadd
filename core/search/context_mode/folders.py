"""Why context-mode left a file out."""

import io
import os
from pathlib import Path

from ctxtop.core.agents.registry import agents
from ctxtop.core.search.context_mode.snapshot import SnapshotSource
from ctxtop.core.search.diagnosis.wording import quoted, short

EXTENSIONS = frozenset(f".{name}" for name in "md mdx txt json yaml yml ts tsx js jsx py rs go sh".split())  # noqa: SIM905
SKIPPED_FOLDERS = frozenset(
    ("node_modules", ".git", "dist", "build", ".next", "coverage", ".venv", "__pycache__")
)
DEEPEST = 5
MOST_FILES = 200


def indexed_folder(file: Path, sources: list[SnapshotSource]) -> tuple[Path, list[SnapshotSource]] | None:
    """Returns the indexed folder that a file lies in, with its sources. Their labels are `<label>:<path>`."""
    groups: dict[str, list[SnapshotSource]] = {}
    for source in sources:
        if source.file and source.label.endswith(f":{source.file}"):
            groups.setdefault(source.label.removesuffix(f":{source.file}"), []).append(source)
    for label, members in groups.items():
        common = Path(os.path.commonpath([member.file.parent for member in members if member.file]))
        above = (common, *common.parents)
        folder = next((path for path in above if label in (f"project:{path.name}", str(path))), common)
        if file.is_relative_to(folder):
            return folder, members
    return None


def default_filter(file: Path, folder: Path) -> str:
    """Returns the default rule of a folder walk that leaves the file out, as the end of a sentence."""
    inside = file.relative_to(folder)
    if skipped := next((part for part in inside.parts[:-1] if part in SKIPPED_FOLDERS), ""):
        return f"skips folders named {skipped}"
    if len(inside.parts) - 1 > DEEPEST:
        return f"goes only {DEEPEST} folders down"
    if file.suffix.lower() not in EXTENSIONS:
        return f"skips {file.suffix} files" if file.suffix else "skips files with no extension"
    if any((folder / part).is_symlink() for part in (inside, *inside.parents[:-1])):
        return "skips symbolic links"
    if _matches(_bytes_of(folder / ".gitignore"), inside):
        return "skips what .gitignore lists"
    return ""


def deny_rule(file: Path, project: Path) -> str:
    """Returns an agent's rule against reading the file, which context-mode obeys, and where it stands."""
    inside = file.relative_to(project) if file.is_relative_to(project) else file
    denials = (denial for agent in agents() for denial in agent.denied_reads(project))
    for rule, pattern, settings in denials:
        line = pattern.removeprefix("./").encode(errors="replace")
        if _matches(line, inside) or _matches(line, file):
            return f"{quoted(rule)} in {short(settings)}"
    return ""


def _bytes_of(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""


def _matches(lines: bytes, path: Path) -> bool:
    """Whether the lines of an ignore file cover a path."""
    from dulwich.ignore import IgnoreFilter, read_ignore_patterns  # Slow to import, and seldom needed.

    patterns = read_ignore_patterns(io.BytesIO(lines))
    return bool(IgnoreFilter(patterns).is_ignored(path.as_posix().lstrip("/")))
