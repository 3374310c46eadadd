"""Why a context-mode store lacks a word: never stored, stored in another form, or erased."""

import io
import os
import re
import unicodedata
from contextlib import suppress
from functools import partial
from pathlib import Path

from ctxtop.core.agents.registry import agents
from ctxtop.core.base.decoding import clean, fold, unescape
from ctxtop.core.base.foreign_database import UnreadableStore
from ctxtop.core.search.context_mode import locate
from ctxtop.core.search.context_mode.locate import events_holding
from ctxtop.core.search.context_mode.matches import TRIGRAMS, WORDS, contains, nearest_word
from ctxtop.core.search.context_mode.snapshot import Snapshot, SnapshotSource, read_store
from ctxtop.core.search.diagnosis import (
    command,
    index_here,
    index_there,
    near_miss,
    not_in_file,
    on_line,
    quoted,
    search_for,
    short,
)
from ctxtop.core.search.findings import Finding, InFile, Question, Stage
from ctxtop.core.search.matcher import within_edits

# A word that context-mode holds where a project's search does not look.


def in_other_stores(word: str, question: Question, here: Path | None) -> Finding | None:
    """Returns a finding if another agent's store has the word, or a store for a folder of the project."""
    beside = sorted(here.parent.glob("*.db")) if here and here.parent.name == "content" else []
    databases = [*locate.all_databases(question.project), *beside]
    for path in dict.fromkeys(database.resolve() for database in databases):
        if here and path == here.resolve():
            continue
        with suppress(UnreadableStore):
            if finding := read_store(path, partial(_in_store, word, question, here)):
                return finding
    return None


def _in_store(word: str, question: Question, here: Path | None, other: Snapshot) -> Finding | None:
    files = [chunk.source.file for chunk in other.chunks(other.holding(word)[:20])]
    if question.file:
        files = [file for file in files if not file or file.resolve() == question.file.resolve()]
    if not files:
        return None
    file = files[0]
    keys = [here.stem] if here else locate.project_keys(question.project)
    action = index_there(file, here) if here and file else None
    if other.path.stem in keys:
        agent = locate.agent_of(other.path) or "another agent"
        cause = f"{quoted(word)} is in the store that {agent} uses, and each agent has its own."
        fix = "Index it again from this agent, or give both agents the same CONTEXT_MODE_DIR."
        return Finding(Stage.WRONG_SCOPE, "other_agent", cause, fix, action)
    folder = other.project()
    lineage = [ancestor for path in (file, folder) if path for ancestor in (path, *path.parents)]
    if not any(key in keys for ancestor in lineage for key in locate.project_keys(ancestor)):
        return None  # Some unrelated project has the same word.
    where = folder or other.path
    cause = f"{quoted(word)} is stored, but under {where}, which context-mode takes for another project."
    search = command("context-mode", "search", word, "--project", folder or "FOLDER")
    fix = f"Index it into this project, or run {search}."
    return Finding(Stage.WRONG_SCOPE, "other_project", cause, fix, action)


def in_events(word: str, question: Question, database: Path) -> Finding | None:
    """Returns a finding if the word is in the prompts, paths and errors that the program's hooks record."""
    events = [] if question.file else events_holding(database, word)
    if not events:
        return None
    kind = events[0][0]
    cause = f"{quoted(word)} is only in the session events ({kind}), which a default search leaves out."
    if any(contains(text, question.query.strip()) for _, text in events):
        fix = 'Search with sort: "timeline".'
    else:
        fix = f'Search with sort: "timeline", for {quoted(word)} alone: it needs the exact phrase.'
    return Finding(Stage.WRONG_SCOPE, "session_events", cause, fix)


# Why context-mode left a file out.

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


# The explanation.

_NO_TRACE = (
    "These leave no trace in a store: output that was too short to be indexed, stderr of a successful run, "
    "a store that was deleted or emptied, and the same thing said in other words."
)
# How colour codes and JSON escapes start, as trigrams, so that the index finds the chunks that have one.
_ESCAPES = [
    *(f"\x1b[{letter}" for letter in "0123456789mK"),
    *(f"\\u{digit}" for digit in "0123456789abcdef"),
]
_SHARED_LABELS = ("execute:", "file:", "batch:", "untitled")


def explain(
    snapshot: Snapshot, question: Question, word: str, in_file: InFile | None, answered: bool
) -> Finding:
    """The first cause that fits. `answered`: the search returned something without respelling a word."""
    return (
        (in_file and _behind_its_file(snapshot, question, word, in_file))
        or _in_another_form(snapshot, word)
        or _cut_at_an_edge(snapshot, word)
        or in_other_stores(word, question, snapshot.path)
        or _erased(snapshot, question, word, in_file)
        or (in_file and _left_out(snapshot, question, word, in_file))
        or in_events(word, question, snapshot.path)
        or _mistyped(snapshot, question, word, answered)
        or _nowhere(snapshot, question, word)
    )


def _behind_its_file(snapshot: Snapshot, question: Question, word: str, in_file: InFile) -> Finding | None:
    file = in_file.path
    where = on_line(word, in_file)
    source = next(iter(snapshot.sources_of(file)), None)
    if source is None:
        return None
    if not in_file.plain:
        if in_file.compressed:
            form = "packed with gzip or zstd"
            fix = "Unpack it, and index that."
            action = None
        else:
            form = "UTF-16" if in_file.encoding.startswith("utf-16") else "not UTF-8"
            fix, action = index_here(file)
        cause = f"{where}, but the file is {form} and context-mode stored it as if it were UTF-8 text."
        return Finding(Stage.NOT_INDEXED, "encoding", cause, fix, action)
    if snapshot.file_state(source) != "changed":
        return None
    if source.file_is_newer():
        cause = f"{where}, which has changed since it was indexed."
        fix = "Search again: context-mode first indexes files that have changed."
    else:
        cause = f"{where}, which has changed but kept an old date, so context-mode does not index it again."
        fix = f"Index it again: {command('context-mode', 'index', file, '--project', question.project)}."
    return Finding(Stage.STALE, "file_changed", cause, fix, index_there(file, snapshot.path))


def _in_another_form(snapshot: Snapshot, word: str) -> Finding | None:
    if snapshot.holding(word) or snapshot.matching(WORDS, [word]):
        return None
    full_width = "".join(chr(ord(letter) + 0xFEE0) if "!" <= letter <= "~" else letter for letter in word)
    forms = {full_width, unicodedata.normalize("NFKC", word), unicodedata.normalize("NFD", word)} - {word}
    suspects = set(snapshot.matching(TRIGRAMS, _ESCAPES)).union(*map(snapshot.holding, forms))
    for chunk in snapshot.chunks(sorted(suspects)):
        if fold(word) in fold(text := snapshot.text(chunk)):
            if contains(clean(text), word):
                form = "a colour code in the middle"
            elif contains(unescape(text), word):
                form = "\\u escapes"
            else:
                form = "other Unicode forms of its letters, such as full-width ones"
            name = short(chunk.source.label)
            cause = f"{quoted(word)} is stored in {name} with {form}, which the query does not match."
            return Finding(Stage.NO_MATCH, "other_form", cause, *index_here(chunk.source.file))
    return None


def _cut_at_an_edge(snapshot: Snapshot, word: str) -> Finding | None:
    """Only the chunker for output cuts in mid-line. Wherever it cuts a word, half is left on one side."""
    if len(word) < 4 or all(source.file for source in snapshot.sources.values()) or snapshot.holding(word):
        return None
    half = (len(word) + 1) // 2
    suspects = {*snapshot.holding(word[:half]), *(rowid - 1 for rowid in snapshot.holding(word[-half:]))}
    for chunk in snapshot.chunks(sorted(suspects)):
        following = snapshot.chunk(chunk.rowid + 1)
        if chunk.source.file or following is None or following.source != chunk.source:
            continue
        text = snapshot.text(chunk)
        tail = text[1 - len(word) :]
        at = (tail + snapshot.text(following)[: len(word) - 1]).lower().find(word.lower())
        if at >= 0 and "\n" not in text:
            name = short(chunk.source.label)
            cut = len(tail) - at
            cause = f"{quoted(word)} is cut in two where a long line of {name} crosses a chunk's edge."
            longer_half = max(word[:cut], word[cut:], key=len)
            return Finding(Stage.NO_MATCH, "chunk_edge", cause, *search_for(longer_half))
    return None


def _erased(snapshot: Snapshot, question: Question, word: str, in_file: InFile | None) -> Finding | None:
    if not snapshot.in_vocabulary(word) or snapshot.holding(word):
        return None
    was = f"{quoted(word)} was stored once and is gone"
    fix, action = index_here(in_file.path if in_file else None)
    sources = snapshot.sources.values()
    sizes = snapshot.chunk_sizes()
    if emptied := [source for source in sources if source.chunk_count and not sizes[source.id]]:
        cause = f"{was}: the chunks of {short(emptied[0].label)} were deleted, as a session purge does."
        return Finding(Stage.NOT_INDEXED, "purged", cause, fix, action)
    # A source that was replaced is followed by its replacement, which then stands after a gap in the ids.
    later = [source for place, source in enumerate(sources, 1) if source.id > place]
    if not (later or snapshot.removed_sources()):
        return None
    if not later:
        cause = f"{was}: nothing replaced its source, so the 14-day expiry deleted it."
        return Finding(Stage.NOT_INDEXED, "expired", cause, fix, action)
    unknown = (
        "The store does not record which source held the word, and the 14-day expiry leaves the same trace."
    )
    asked = (
        [source for source in snapshot.sources_of(question.file) if source in later] if question.file else []
    )
    shared = [source for source in later if source.label.startswith(_SHARED_LABELS)]
    successor = (asked or shared or later)[-1]
    if successor.file is None:
        label = quoted(successor.label)
        cause = f"{was}: {label} was indexed since, and reusing a label erases its earlier text."
        fix = f"Give each output its own label. {fix}"
        return Finding(Stage.NOT_INDEXED, "label_reused", cause, fix, action, unknown)
    cause = f"{was}: {short(successor.file)} was indexed since, and a file's new text replaces its old."
    if in_file:
        return Finding(Stage.NOT_INDEXED, "refreshed", cause, fix, action, unknown)
    return Finding(Stage.ABSENT, "refreshed", cause, "Look in the file's version history.", unknown=unknown)


def _left_out(snapshot: Snapshot, question: Question, word: str, in_file: InFile) -> Finding:
    file = in_file.path
    where = on_line(word, in_file)
    fix, action = index_here(file)
    if snapshot.sources_of(file):
        cause = f"{where}, which is indexed, but context-mode did not keep that text."
        unknown = "It drops rule lines such as ---, and it does not record what it drops."
        return Finding(Stage.NOT_INDEXED, "text_dropped", cause, fix, action, unknown)
    if rule := deny_rule(file, question.project):
        cause = f"{where}, which context-mode refuses to read because of the rule {rule}."
        fix = "Remove the rule, if the agent may read this file."
        return Finding(Stage.NOT_INDEXED, "denied", cause, fix)
    walked = indexed_folder(file, list(snapshot.sources.values()))
    if walked is None:
        cause = f"{where}, which is not in this store."
        return Finding(Stage.NOT_INDEXED, "never_indexed", cause, fix, action)
    folder, members = walked
    unknown = "The store does not record the options that the folder was indexed with."
    if rule := default_filter(file, folder):
        cause = f"{where}, but when context-mode indexes a folder it silently {rule}."
        return Finding(Stage.NOT_INDEXED, "folder_filter", cause, fix, action, unknown)
    if len(members) == MOST_FILES:
        cause = f"{where}, but context-mode stopped at {MOST_FILES} files of {short(folder)}."
        return Finding(Stage.NOT_INDEXED, "file_cap", cause, fix, action)
    # The store keeps whole seconds, so a file written in the same second counts as newer.
    if file.stat().st_ctime >= min(member.indexed_at for member in members).timestamp():
        cause = (
            f"{where}, which is newer than the index of {short(folder)}, "
            "and context-mode never looks for new files."
        )
        return Finding(Stage.STALE, "file_added", cause, "Index the file.", index_there(file, snapshot.path))
    cause = f"{where}, which was left out when {short(folder)} was indexed."
    return Finding(Stage.NOT_INDEXED, "never_indexed", cause, fix, action, unknown)


def _mistyped(snapshot: Snapshot, question: Question, word: str, answered: bool) -> Finding | None:
    if snapshot.matching(WORDS, [word]):
        return None
    if finding := near_miss(word, lambda part: bool(snapshot.holding(part))):
        return finding
    if not (answered and re.fullmatch(r"[^\W\d]{5,}", word)):
        return None
    nearest = nearest_word(snapshot.connection, word.lower())
    edits = 1 if len(word) < 8 else 2
    if not (nearest and within_edits(word.lower(), nearest, edits) and snapshot.holding(nearest)):
        return None
    cause = (
        f"{quoted(word)} is not stored but {quoted(nearest)} is, "
        "and context-mode corrects spelling only when no word of the query matches."
    )
    return Finding(Stage.NO_MATCH, "typo", cause, *search_for(question.query.replace(word, nearest)))


def _nowhere(snapshot: Snapshot, question: Question, word: str) -> Finding:
    if question.file:
        return not_in_file(word, question.file)
    if not snapshot.sources:
        cause = "The store is empty."
        fix = "Index the source again."
        unknown = (
            "Either nothing was ever indexed, or a purge, the clean-up of old stores or the repair of a "
            "damaged one emptied it. None of these leaves a trace."
        )
        return Finding(Stage.NOT_INDEXED, "empty_store", cause, fix, unknown=unknown)
    cause = f"{quoted(word)} is in nothing that this store holds, nor in the files that it was made from."
    fix = "Say where it should be, with --file or --session."
    return Finding(Stage.ABSENT, "nowhere", cause, fix, unknown=_NO_TRACE)
