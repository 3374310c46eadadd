"""Why a context-mode store lacks a word: never stored, stored elsewhere or in another form, or erased."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ctxtop.core.base.decoding import clean, fold, unescape
from ctxtop.core.base.foreign_database import UnreadableStore
from ctxtop.core.search.context_mode import folders, locate
from ctxtop.core.search.context_mode.events import events_holding
from ctxtop.core.search.context_mode.matches import TRIGRAMS, WORDS, contains
from ctxtop.core.search.context_mode.snapshot import Snapshot, SnapshotSource
from ctxtop.core.search.context_mode.store import ContextModeStore
from ctxtop.core.search.context_mode.terms import nearest_word, within_edits
from ctxtop.core.search.diagnosis.near_misses import near_miss
from ctxtop.core.search.diagnosis.wording import command, index_here, not_in_file, quoted, search_for, short
from ctxtop.core.search.findings import Finding, Fix, InFile, Question, Stage

NO_TRACE = (
    "These leave no trace in a store: output that was too short to be indexed, stderr of a successful run, "
    "a store that was deleted or emptied, and the same thing said in other words."
)
# How colour codes and JSON escapes start, as trigrams, so that the index finds the chunks that have one.
_ESCAPES = [
    *(f"\x1b[{letter}" for letter in "0123456789mK"),
    *(f"\\u{digit}" for digit in "0123456789abcdef"),
]
_SHARED_LABELS = ("execute:", "file:", "batch:", "untitled")


@dataclass(frozen=True)
class Case:
    store: ContextModeStore
    question: Question
    word: str
    in_file: InFile | None
    answered: bool
    """The search returned something without respelling a word."""


def explain(case: Case, snapshot: Snapshot) -> Finding:
    checks = (
        _behind_its_file,
        _stored_in_another_form,
        _cut_at_an_edge,
        _elsewhere,
        _erased,
        _left_out,
        _in_events,
        _mistyped,
    )
    return next((finding for check in checks if (finding := check(case, snapshot))), None) or _nowhere(
        case, snapshot
    )


def index_there(file: Path, store: ContextModeStore) -> Fix:
    return Fix("index_context_mode", f"Index {short(file)} in context-mode", file, store=store.path)


def _source_of(file: Path, snapshot: Snapshot) -> SnapshotSource | None:
    sources = snapshot.sources.values()
    return next((each for each in sources if each.file and each.file.resolve() == file.resolve()), None)


def _behind_its_file(case: Case, snapshot: Snapshot) -> Finding | None:
    source = _source_of(case.in_file.path, snapshot) if case.in_file else None
    if case.in_file is None or source is None:
        return None
    file, word = case.in_file.path, quoted(case.word)
    where = f"{word} is on line {case.in_file.line:,} of {short(file)}"
    if not case.in_file.plain:
        form = (
            "packed with gzip or zstd"
            if case.in_file.compressed
            else "UTF-16"
            if "16" in case.in_file.encoding
            else "not UTF-8"
        )
        cause = f"{where}, but the file is {form} and context-mode stored it as if it were UTF-8 text."
        remedy = ("Unpack it, and index that.", None) if case.in_file.compressed else index_here(file)
        return Finding(Stage.NOT_INDEXED, "encoding", cause, *remedy)
    if snapshot.file_state(source) != "changed":
        return None
    if source.file_is_newer():
        cause = f"{where}, which has changed since it was indexed."
        fix = "Search again: context-mode first indexes files that have changed."
    else:
        cause = f"{where}, which has changed but kept an old date, so context-mode does not index it again."
        fix = f"Index it again: {command('context-mode', 'index', file, '--project', case.question.project)}."
    return Finding(Stage.STALE, "file_changed", cause, fix, index_there(file, case.store))


def _stored_in_another_form(case: Case, snapshot: Snapshot) -> Finding | None:
    word = case.word
    if snapshot.holding(word) or snapshot.matching(WORDS, [word]):
        return None
    full_width = "".join(chr(ord(letter) + 0xFEE0) if "!" <= letter <= "~" else letter for letter in word)
    forms = {full_width, unicodedata.normalize("NFKC", word), unicodedata.normalize("NFD", word)} - {word}
    suspects = {
        *snapshot.matching(TRIGRAMS, _ESCAPES),
        *(id for form in forms for id in snapshot.holding(form)),
    }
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


def _cut_at_an_edge(case: Case, snapshot: Snapshot) -> Finding | None:
    """Only the chunker for output cuts in mid-line. Wherever it cuts a word, half is left on one side."""
    word, half = case.word, (len(case.word) + 1) // 2
    if len(word) < 4 or all(source.file for source in snapshot.sources.values()) or snapshot.holding(word):
        return None
    suspects = {*snapshot.holding(word[:half]), *(rowid - 1 for rowid in snapshot.holding(word[-half:]))}
    for chunk in snapshot.chunks(sorted(suspects)):
        following = snapshot.chunk(chunk.rowid + 1)
        if chunk.source.file or following is None or following.source != chunk.source:
            continue
        text = snapshot.text(chunk)
        tail = text[1 - len(word) :]
        at = (tail + snapshot.text(following)[: len(word) - 1]).lower().find(word.lower())
        if at >= 0 and "\n" not in text:
            name, cut = short(chunk.source.label), len(tail) - at
            cause = f"{quoted(word)} is cut in two where a long line of {name} crosses a chunk's edge."
            return Finding(
                Stage.NO_MATCH, "chunk_edge", cause, *search_for(max(word[:cut], word[cut:], key=len))
            )
    return None


def _elsewhere(case: Case, _: Snapshot) -> Finding | None:
    return elsewhere(case.word, case.question, case.store.path)


def elsewhere(word: str, question: Question, here: Path | None) -> Finding | None:
    """The word is in this project's store under another agent, or in a store for one of its folders."""
    keys = [here.stem] if here else locate.project_keys(question.project)
    beside = sorted(here.parent.glob("*.db")) if here and here.parent.name == "content" else []
    for path in dict.fromkeys(each.resolve() for each in (*locate.all_databases(question.project), *beside)):
        if here and path == here.resolve():
            continue
        other = ContextModeStore(path, locate.agent_of(path, question.project))
        with suppress(UnreadableStore):
            sources = other.read(
                lambda snapshot: [each.source for each in snapshot.chunks(snapshot.holding(word)[:20])]
            )
            if question.file:
                sources = [
                    each
                    for each in sources
                    if not each.file or each.file.resolve() == question.file.resolve()
                ]
            if sources and (finding := _in_other_store(word, other, sources[0], keys, here)):
                return finding
    return None


def _in_other_store(
    word: str, other: ContextModeStore, source: SnapshotSource, keys: list[str], here: Path | None
) -> Finding | None:
    action = index_there(source.file, ContextModeStore(here)) if here and source.file else None
    if other.path.stem in keys:
        cause = (
            f"{quoted(word)} is in the store that {other.agent or 'another agent'} uses, "
            "and each agent has its own."
        )
        fix = "Index it again from this agent, or give both agents the same CONTEXT_MODE_DIR."
        return Finding(Stage.WRONG_SCOPE, "other_agent", cause, fix, action)
    folder = other.project()
    lineage = [each for path in (source.file, folder) if path for each in (path, *path.parents)]
    if not any(key in keys for each in lineage for key in locate.project_keys(each)):
        return None  # Some unrelated project has the same word.
    cause = (
        f"{quoted(word)} is stored, but under {folder or other.path}, "
        "which context-mode takes for another project."
    )
    search = command("context-mode", "search", word, "--project", folder or "FOLDER")
    return Finding(
        Stage.WRONG_SCOPE, "other_project", cause, f"Index it into this project, or run {search}.", action
    )


def _erased(case: Case, snapshot: Snapshot) -> Finding | None:
    if not snapshot.in_vocabulary(case.word) or snapshot.holding(case.word):
        return None
    was = f"{quoted(case.word)} was stored once and is gone"
    file = case.in_file.path if case.in_file else None
    fix, action = index_here(file)
    filled = {source for _, source, _ in snapshot.chunk_sizes()}
    if emptied := [each for each in snapshot.sources.values() if each.chunk_count and each.id not in filled]:
        cause = f"{was}: the chunks of {short(emptied[0].label)} were deleted, as a session purge does."
        return Finding(Stage.NOT_INDEXED, "purged", cause, fix, action)
    # A source that was replaced is followed by its replacement, which then stands after a gap in the ids.
    later = [each for place, each in enumerate(snapshot.sources.values(), 1) if each.id > place]
    if not later:
        cause = f"{was}: nothing replaced its source, so the 14-day expiry deleted it."
        return (
            Finding(Stage.NOT_INDEXED, "expired", cause, fix, action) if snapshot.removed_sources() else None
        )
    unknown = (
        "The store does not record which source held the word, and the 14-day expiry leaves the same trace."
    )
    asked = _source_of(case.question.file, snapshot) if case.question.file else None
    shared = [each for each in later if each.label.startswith(_SHARED_LABELS)]
    successor = asked if asked and asked in later else (shared or later)[-1]
    if successor.file is None:
        cause = (
            f"{was}: {quoted(successor.label)} was indexed since, "
            "and reusing a label erases its earlier text."
        )
        return Finding(
            Stage.NOT_INDEXED,
            "label_reused",
            cause,
            f"Give each output its own label. {fix}",
            action,
            unknown,
        )
    cause = f"{was}: {short(successor.file)} was indexed since, and a file's new text replaces its old."
    if file:
        return Finding(Stage.NOT_INDEXED, "refreshed", cause, fix, action, unknown)
    return Finding(Stage.ABSENT, "refreshed", cause, "Look in the file's version history.", None, unknown)


def _left_out(case: Case, snapshot: Snapshot) -> Finding | None:
    if case.in_file is None:
        return None
    file = case.in_file.path
    where = f"{quoted(case.word)} is on line {case.in_file.line:,} of {short(file)}"
    if _source_of(file, snapshot):
        cause = f"{where}, which is indexed, but context-mode did not keep that text."
        unknown = "It drops rule lines such as ---, and it does not record what it drops."
        return Finding(Stage.NOT_INDEXED, "text_dropped", cause, *index_here(file), unknown)
    if rule := folders.deny_rule(file, case.question.project):
        cause = f"{where}, which context-mode refuses to read because of the rule {rule}."
        return Finding(
            Stage.NOT_INDEXED, "denied", cause, "Remove the rule, if the agent may read this file."
        )
    walked = folders.indexed_folder(file, list(snapshot.sources.values()))
    if walked is None:
        return Finding(
            Stage.NOT_INDEXED, "never_indexed", f"{where}, which is not in this store.", *index_here(file)
        )
    folder, members = walked
    unknown = "The store does not record the options that the folder was indexed with."
    if rule := folders.default_filter(file, folder):
        cause = f"{where}, but when context-mode indexes a folder it silently {rule}."
        return Finding(Stage.NOT_INDEXED, "folder_filter", cause, *index_here(file), unknown)
    if len(members) == folders.MOST_FILES:
        cause = f"{where}, but context-mode stopped at {folders.MOST_FILES} files of {short(folder)}."
        return Finding(Stage.NOT_INDEXED, "file_cap", cause, *index_here(file))
    # The store keeps whole seconds, so a file written in the same second counts as newer.
    if file.stat().st_ctime >= min(member.indexed_at for member in members).timestamp():
        cause = (
            f"{where}, which is newer than the index of {short(folder)}, "
            "and context-mode never looks for new files."
        )
        return Finding(Stage.STALE, "file_added", cause, "Index the file.", index_there(file, case.store))
    cause = f"{where}, which was left out when {short(folder)} was indexed."
    return Finding(Stage.NOT_INDEXED, "never_indexed", cause, *index_here(file), unknown)


def _in_events(case: Case, _: Snapshot) -> Finding | None:
    return None if case.question.file else in_events(case.word, case.question, case.store.path)


def in_events(word: str, question: Question, database: Path) -> Finding | None:
    events = events_holding(database, word)
    if not events:
        return None
    cause = (
        f"{quoted(word)} is only in the session events ({events[0].kind}), which a default search leaves out."
    )
    whole = any(contains(event.text, question.query.strip()) for event in events)
    fix = 'Search with sort: "timeline"' + (
        "." if whole else f", for {quoted(word)} alone: it needs the exact phrase."
    )
    return Finding(Stage.WRONG_SCOPE, "session_events", cause, fix)


def _mistyped(case: Case, snapshot: Snapshot) -> Finding | None:
    word = case.word
    if snapshot.matching(WORDS, [word]):
        return None
    if finding := near_miss(word, lambda part: bool(snapshot.holding(part))):
        return finding
    if not (case.answered and re.fullmatch(r"[^\W\d]{5,}", word)):
        return None
    nearest = nearest_word(snapshot.connection, word.lower())
    if (
        nearest
        and within_edits(word.lower(), nearest, 1 if len(word) < 8 else 2)
        and snapshot.holding(nearest)
    ):
        cause = (
            f"{quoted(word)} is not stored but {quoted(nearest)} is, "
            "and context-mode corrects spelling only when no word of the query matches."
        )
        return Finding(Stage.NO_MATCH, "typo", cause, *search_for(case.question.query.replace(word, nearest)))
    return None


def _nowhere(case: Case, snapshot: Snapshot) -> Finding:
    if case.question.file:
        return not_in_file(case.word, case.question.file)
    if not snapshot.sources:
        unknown = (
            "Either nothing was ever indexed, or a purge, "
            "the clean-up of old stores or the repair of a damaged "
            "one emptied it. None of these leaves a trace."
        )
        return Finding(
            Stage.NOT_INDEXED, "empty_store", "The store is empty.", "Index the source again.", None, unknown
        )
    cause = (
        f"{quoted(case.word)} is in nothing that this store holds, nor in the files that it was made from."
    )
    return Finding(
        Stage.ABSENT, "nowhere", cause, "Say where it should be, with --file or --session.", None, NO_TRACE
    )
