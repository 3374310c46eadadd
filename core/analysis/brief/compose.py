"""The instruction to give a compaction, and the note to give the agent after one."""

import posixpath
import re
from collections.abc import Iterable
from enum import Enum

from msgspec.structs import replace

from ctxtop.core.analysis.brief.facts import LASTING, TYPED, Facts, FileInUse, OpenFailure, facts_at
from ctxtop.core.base.masking import mask_credentials
from ctxtop.core.base.text import one_line
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.search.matcher import key_stems
from ctxtop.core.session.session import Session

# Puts facts into one paragraph for a model, within a budget of tokens.

_ESTIMATE_MARGIN = 0.9
_LONGEST_PATH = 200
_LONGEST_FOLDER = 50
_LONGEST_COMMAND = 120
# A match starts only at the first of a run of spaces, or the run would be scanned again from each one.
_PLUMBING = re.compile(
    r"^cd \S+ *(?:&&|;|\n) *|(?<! ) *+(?:2>&1|\| *(?:tail|head|grep|tee|rg)\b.*)|; *echo .*", re.DOTALL
)
# All that is ever taken from a tool's result: single names, which cannot spell out an instruction.
_NAMES_IN_RESULTS = (
    r"\b(?:test_|Test[A-Z_])\w{1,60}\b",
    r"\b(?:[A-Z][A-Za-z]{1,30}(?:Error|Exception)|[A-Z]{1,3}\d{4})\b",
    r"\b[\w.-]{1,50}\.[a-z]{1,5}(?::|\(|\", line )\d+",
)


class Topic(Enum):
    """In the order in which they are written."""

    RULES = "My rules, word for word (a later one wins)"
    TASK = "The task"
    TODOS = "Open to-dos"
    FAILING = "Still failing when last run"
    EDITED = "Files edited"
    IN_USE = "Files in use"
    WORKED = "Commands that worked"


class Paragraph:
    """Takes items, most important first, for as long as they fit."""

    def __init__(
        self, opening: str, most_tokens: int, model: str, most_characters: int | None = None
    ) -> None:
        self._opening = opening
        self._room = most_tokens * _ESTIMATE_MARGIN
        self._model = model
        self._most_characters = most_characters
        self._items: dict[Topic, dict[str, int]] = {topic: {} for topic in Topic}

    def add(self, topic: Topic, items: Iterable[str], order: Iterable[int] | None = None) -> None:
        """`order` gives each item's place within its topic, if that is not the order of adding."""
        known = self._items[topic]
        places = iter(order or ())
        for item in items:
            place = next(places, len(known))
            if item and item not in known:
                known[item] = place
                if not self._fits(self._written(by_folder=True)):
                    del known[item]

    def add_files(self, files: Iterable[FileInUse]) -> None:
        for file in files:
            if len(file.path) <= _LONGEST_PATH:
                self.add(Topic.EDITED if file.edited else Topic.IN_USE, [safe(file.path, _LONGEST_PATH)])

    def __str__(self) -> str:
        """Empty if nothing was added. Paths are written out whole where there is room."""
        whole = self._written(by_folder=False)
        return whole if self._fits(whole) else self._written(by_folder=True)

    def _fits(self, text: str) -> bool:
        characters = len(text.encode("utf-16-le")) // 2  # As JavaScript counts them.
        is_too_long = self._most_characters is not None and characters > self._most_characters
        return not is_too_long and estimate_tokens(text, self._model) <= self._room

    def _written(self, *, by_folder: bool) -> str:
        sentences = []
        for topic, known in self._items.items():
            items = sorted(known, key=known.__getitem__)
            are_files = topic in (Topic.EDITED, Topic.IN_USE)
            if items and are_files:
                sentences.append(f"{topic.value}: {', '.join(_by_folder(items) if by_folder else items)}.")
            elif items:
                sentences.append(f"{topic.value}: {'; '.join(items)}.".replace('.".', '."'))
        return " ".join([self._opening, *sentences]) if sentences else ""


def safe(text: str, width: int) -> str:
    """One masked line. Masking comes first, since half a credential would not be recognised."""
    line = one_line(mask_credentials(text[: width + 400]).text, width)
    return re.sub(r" \S{0,20}…$", " …", line)


def quoted(text: str, width: int) -> str:
    return f'"{safe(text, width)}"'


def command_words(command: str) -> str:
    return f"`{safe(_PLUMBING.sub('', command), _LONGEST_COMMAND)}`"


def whole_commands(commands: list[str]) -> list[str]:
    """Leaves out those too long to give whole, since nobody could run what is left of them."""
    return [words for words in map(command_words, commands) if not words.endswith("…`")]


def failure_words(failing: OpenFailure) -> str:
    """The command, with the names of the test, the error and the place."""
    names = []
    if failure := failing.failure:
        lines = (failure.title, *failure.messages, *failure.places)
        text = "\n".join(line.text for line in lines if line)
        found = (re.search(pattern, text, re.ASCII) for pattern in _NAMES_IN_RESULTS)
        names = [re.sub(r'\(|", line ', ":", name[0]) for name in found if name]
    return command_words(failing.command) + (f" ({safe(', '.join(names), 200)})" if names else "")


def _by_folder(paths: list[str]) -> list[str]:
    """Files of one folder together, as `src/{cart.py, tax.py}`."""
    folders: dict[str, list[str]] = {}
    for path in paths:
        folder, name = posixpath.split(path)
        if len(folder) > _LONGEST_FOLDER:  # The model has seen the whole path, and its end tells it apart.
            folder = "/".join(["…", *folder.split("/")[-3:]])
        folders.setdefault(folder, []).append(name)
    grouped = []
    for folder, names in folders.items():
        listed = ", ".join(names)
        grouped.append(
            f"{folder}/{{{listed}}}" if folder and len(names) > 1 else posixpath.join(folder, listed)
        )
    return grouped


# Which facts a summary leaves out. It goes by words, not meaning.

_ENOUGH_WORDS = 0.6
# A rule's words must stand together: scattered over a long summary, they say nothing of it.
_PASSAGE = re.compile(r"[^\n]{1,600}(?:\s|$)|[^\n]{600}")


def omitted_from(summary: str, facts: Facts) -> Facts:
    """The rules, to-dos, files and failures that the summary does not speak of."""
    passages = [key_stems(passage) for passage in _PASSAGE.findall(summary)]
    lowered = summary.lower()

    def tells_of(sentence: str) -> bool:
        words = key_stems(sentence) - key_stems("always never please error")
        return any(len(words & passage) >= _ENOUGH_WORDS * len(words) for passage in passages)

    def names(path: str) -> bool:
        name = re.escape(posixpath.basename(path).lower())
        return re.search(rf"(?<![\w.-]){name}(?!\w)", lowered) is not None

    return replace(
        facts,
        rules=[rule for rule in facts.rules if not tells_of(rule.text)],
        todos=[todo for todo in facts.todos if not tells_of(todo.text)],
        files=[file for file in facts.files if not names(file.path)],
        failing=[failing for failing in facts.failing if not tells_of(failure_line(failing))],
    )


def failure_line(failing: OpenFailure) -> str:
    """What went wrong in the output's own words, which are for the person and never for a model."""
    return failing.failure.headline.text.strip() if failing.failure else failing.command


# The instruction to give a compaction, and the note to give the agent after one.

BRIEF_TOKENS = 600
NOTE_TOKENS = 300
_SHORT_REQUEST = 40  # Characters.
_BRIEF = "Keep all of this in the summary, with the next step, decisions made and any open error's text."
_NOTE = "From before the compaction, as the user would put it."


def brief_text(session: Session, call: int | None = None) -> str:
    """One paragraph, as of a call or as things stand. Empty if there is nothing to keep."""
    return brief_of(facts_at(session, call), session.model)


def brief_of(facts: Facts, model: str, most_characters: int | None = None) -> str:
    brief = Paragraph(_BRIEF, BRIEF_TOKENS, model, most_characters)
    # The first round holds what matters most of each topic, so that no topic crowds out another.
    _add_rules(brief, facts, least_weight=TYPED + LASTING, most=6)
    *earlier, latest = facts.tasks or [""]
    if latest:
        lead = "latest " if earlier else ""
        brief.add(Topic.TASK, [lead + quoted(latest, 220)], order=[2])
    if len(latest) < _SHORT_REQUEST:  # It may mean little without the one before.
        _add_last_of(earlier, brief)
    brief.add(Topic.FAILING, map(failure_words, facts.failing[:2]))
    _add_rules(brief, facts, least_weight=TYPED, most=4)
    brief.add(Topic.TODOS, (safe(todo.text, 90) for todo in facts.todos[:3]))
    brief.add_files(facts.files[:20])
    brief.add(Topic.WORKED, whole_commands(facts.worked[:2]))
    _add_rules(brief, facts, least_weight=TYPED, most=20)
    _add_last_of(earlier[:1], brief)
    brief.add(Topic.TODOS, (safe(todo.text, 90) for todo in facts.todos[3:10]))
    brief.add_files(facts.files[20:40])
    _add_last_of(earlier, brief)
    _add_rules(brief, facts, least_weight=LASTING, most=4)
    brief.add(Topic.WORKED, whole_commands(facts.worked[2:5]))
    return str(brief)


def note_text(session: Session, summary: str | None) -> str:
    """What a summary of the session's last call lacks. With no summary to go by, all that matters most."""
    facts = facts_at(session)
    note = Paragraph(_NOTE, NOTE_TOKENS, session.model)
    if summary is not None:
        facts = omitted_from(summary, facts)
    _add_rules(note, facts, least_weight=TYPED, most=10)
    note.add(Topic.FAILING, map(failure_words, facts.failing[:2]))
    note.add(Topic.TODOS, (safe(todo.text, 90) for todo in facts.todos[:3]))
    note.add_files([file for file in facts.files if file.edited][:10])
    return str(note)


def _add_last_of(tasks: list[str], brief: Paragraph) -> None:
    """Adds the last of `tasks`, which start with the session's first."""
    if len(tasks) == 1:
        brief.add(Topic.TASK, [f"first {quoted(tasks[0], 160)}"], order=[0])
    elif tasks:
        brief.add(Topic.TASK, [f"then {quoted(tasks[-1], 160)}"], order=[1])


def _add_rules(paragraph: Paragraph, facts: Facts, *, least_weight: int, most: int) -> None:
    """Adds the weightiest, and of those the latest. They are written oldest first."""
    rules = facts.rules
    places = [place for place, rule in enumerate(rules) if rule.weight >= least_weight]
    chosen = sorted(places, key=lambda place: (rules[place].weight, place), reverse=True)[:most]
    paragraph.add(Topic.RULES, (quoted(rules[place].text, 300) for place in chosen), order=chosen)
