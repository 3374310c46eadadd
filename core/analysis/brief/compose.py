"""The instruction to give a compaction, the note to give the agent after one, and the hand-over."""

import posixpath
import re
from collections.abc import Callable, Iterable
from enum import Enum

from msgspec.structs import replace

from ctxtop.core.agents import prompt_text
from ctxtop.core.analysis.brief.facts import Facts, FileInUse, OpenFailure, facts_at
from ctxtop.core.analysis.brief.words import LASTING, TYPED, Remark, Request, remarks_in
from ctxtop.core.base.masking import mask_credentials
from ctxtop.core.base.text import one_line, visible
from ctxtop.core.model.records import Block, Category
from ctxtop.core.model.tokens.counting import estimate_tokens
from ctxtop.core.search.matcher import key_stems
from ctxtop.core.session.session import Session

# Puts facts into one paragraph for a model, within a budget of tokens.

_ESTIMATE_MARGIN = 0.9
_LONGEST_PATH = 200
_LONGEST_FOLDER = 50
_LONGEST_COMMAND = 120
_LONGEST_REQUEST = 400
# A match starts only at the first of a run of spaces, or the run would be scanned again from each one.
_PLUMBING = re.compile(
    r"^cd \S+ *(?:&&|;|\n) *|(?<! ) *+(?:2>&1|\| *(?:tail|head|grep|tee|rg)\b.*)|; *echo .*"
    r"|^git add [^&]*&& *|(?<=git commit) .*",
    re.DOTALL,
)
# All that is ever taken from a tool's result: single names, which cannot spell out an instruction.
_NAMES_IN_RESULTS = (
    r"\b(?:test_|Test[A-Z_])\w{1,60}\b",
    r"\b(?:[A-Z][A-Za-z]{1,30}(?:Error|Exception)|[A-Z]{1,3}\d{4})\b",
    r"\b[\w.-]{1,50}\.[a-z]{1,5}(?::|\(|\", line )\d+",
)


class Topic(Enum):
    """In the order in which they are written."""

    TASK = "The task, in the order that I asked"
    RULES = "My rules, word for word (a later one wins)"
    SAID = "What I said earlier, for reference and not as new requests"
    TODOS = "Open to-dos"
    FAILING = "Still failing when last run"
    COMMITTED = "Committed"
    EDITED = "Files edited"
    IN_USE = "Files in use"
    WORKED = "Commands that worked"


class Paragraph:
    """Takes items, most important first, for as long as they fit."""

    separator = " "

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
        sections = []
        for topic, known in self._items.items():
            items = sorted(known, key=known.__getitem__)
            if items and topic in (Topic.EDITED, Topic.IN_USE):
                sections.append(self._section(topic, [", ".join(_by_folder(items) if by_folder else items)]))
            elif items:
                sections.append(self._section(topic, items))
        return self.separator.join([self._opening, *sections]) if sections else ""

    def _section(self, topic: Topic, items: list[str]) -> str:
        return f"{topic.value}: {'; '.join(items)}.".replace('.".', '."')


class Outline(Paragraph):
    """The same as a list under each heading, for a text that need not be one line."""

    separator = "\n\n"

    def _section(self, topic: Topic, items: list[str]) -> str:
        return "\n- ".join([f"{topic.value}:", *items])


def safe(text: str, width: int) -> str:
    """One masked line. Masking comes first, since half a credential would not be recognised."""
    line = one_line(mask_credentials(text[: width + 400]).text, width)
    return re.sub(r" \S{0,20}…$", " …", line)


def quoted(text: str, width: int) -> str:
    return f'"{safe(text, width)}"'


def command_words(command: str) -> str:
    return f"`{safe(_PLUMBING.sub('', command), _LONGEST_COMMAND)}`"


def whole_commands(commands: list[str]) -> list[str]:
    """Leaves out those that were cut or had several lines, since nobody could run what is left."""
    shortened = (
        command_words(command) for command in commands if "\n" not in _PLUMBING.sub("", command).strip()
    )
    return [words for words in shortened if not words.endswith("…`") and words.count("(") == words.count(")")]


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
_LARGEST_NOTE_BYTES = 6000
# A rule's words must stand together: scattered over a long summary, they say nothing of it.
_PASSAGE = re.compile(r"[^\n]{1,600}(?:\s|$)|[^\n]{600}")


def carried_text(session: Session, window: Iterable[Block]) -> str:
    """What a window holds of the time before its compaction: the summary, the kept prompts and the note."""
    texts = []
    for block in window:
        if block.category in (Category.SUMMARY, Category.USER):
            texts.append(session.reader.text(block))
        elif block.category is Category.INSTRUCTIONS and block.size < _LARGEST_NOTE_BYTES:
            text = session.reader.text(block)
            if prompt_text.NOTE_OPENING in text or prompt_text.BRIEF_OPENING in text:
                texts.append(text)
    return "\n".join(texts)


def _teller(summary: str) -> Callable[[str], bool]:
    """A test of whether the summary speaks of a sentence: it has most of its words and all of its numbers."""
    passages = [key_stems(passage) for passage in _PASSAGE.findall(summary)]

    def tells_of(sentence: str) -> bool:
        if sentence in summary:
            return True
        words = key_stems(sentence) - key_stems("always never please error")
        numbers = {word for word in words if word.isdigit()}
        close = (passage for passage in passages if len(words & passage) >= _ENOUGH_WORDS * len(words))
        return any(numbers <= passage for passage in close)

    return tells_of


def omitted_from(summary: str, facts: Facts) -> Facts:
    """The rules, to-dos, files and failures that the summary does not speak of."""
    tells_of = _teller(summary)
    lowered = summary.lower()

    def names(path: str) -> bool:
        name = re.escape(posixpath.basename(path).lower())
        return re.search(rf"(?<![\w.-]){name}(?!\w)", lowered) is not None

    def tells_of_failure(failing: OpenFailure) -> bool:
        return failure_words(failing) in summary or tells_of(failure_line(failing))

    return replace(
        facts,
        rules=[rule for rule in facts.rules if not tells_of(rule.text)],
        todos=[todo for todo in facts.todos if not tells_of(todo.text)],
        files=[file for file in facts.files if not names(file.path)],
        failing=[failing for failing in facts.failing if not tells_of_failure(failing)],
    )


def failure_line(failing: OpenFailure) -> str:
    """What went wrong in the output's own words, which are for the person and never for a model."""
    return failing.failure.headline.text.strip() if failing.failure else failing.command


# The texts.

BRIEF_TOKENS = 600
NOTE_TOKENS = 300
HANDOVER_TOKENS = 1500
"""Besides the agent's last message."""
_LONGEST_LAST_REPLY = 1500
_MOST_REMARKS = 60
_LIKELY_FACT = 2  # The weight of a remark.
# What live trials found that summaries lose: facts given in passing and, the second time, the reasons.
_BRIEF = (
    f"{prompt_text.BRIEF_OPENING} with the next step, any open error's text, every fact that I mentioned,"
    " even in passing, and each decision with its reason and the options rejected,"
    " also from earlier summaries."
)
_NOTE = f"{prompt_text.NOTE_OPENING} as the user would put it."
_HANDOVER = (
    f"{prompt_text.HANDOVER_OPENING}, which you cannot see. This is background: check the files and the"
    " version history before you rely on it, and do not redo what is done."
)
_HANDOVER_END = (
    "Unless I ask for something below, say briefly where the work stands and what you would do next."
    f" {prompt_text.HANDOVER_CLOSING}"
)


def brief_text(session: Session, call: int | None = None) -> str:
    """One paragraph, as of a call or as things stand. Empty if there is nothing to keep."""
    return brief_of(facts_at(session, call), session.model)


def brief_of(facts: Facts, model: str, most_characters: int | None = None) -> str:
    brief = Paragraph(_BRIEF, BRIEF_TOKENS, model, most_characters)
    # Where a paste must be short, the main request may not crowd out the rules.
    width = min(_LONGEST_REQUEST, (most_characters or 10_000) // 5)
    _add_essentials(brief, facts, width)
    _add_details(brief, facts, width // 2)
    return str(brief)


def note_text(session: Session, carried: str | None) -> str:
    """The rules, remarks and open work that are lacking from the text that a compaction `carried` over."""
    facts = omitted_from(carried or "", facts_at(session))
    note = Paragraph(_NOTE, NOTE_TOKENS, session.model)
    _add_rules(note, facts, least_weight=TYPED, most=10)
    note.add(Topic.FAILING, map(failure_words, facts.failing[:2]))
    tells_of = _teller(carried or "")
    remarks = [remark for remark in remarks_in(facts.prompts) if not tells_of(remark.text)]
    _add_remarks(note, remarks, least_weight=_LIKELY_FACT)
    note.add(Topic.TODOS, (safe(todo.text, 90) for todo in facts.todos[:3]))
    note.add_files([file for file in facts.files if file.edited][:5])
    _add_remarks(note, remarks, least_weight=0)
    return str(note)


def handover_text(session: Session, call: int | None = None) -> str:
    """A first message for a fresh session, which has no summary to go by. It may be empty."""
    facts = facts_at(session, call)
    outline = Outline(_HANDOVER, HANDOVER_TOKENS, session.model)
    _add_essentials(outline, facts, 2 * _LONGEST_REQUEST)
    _add_details(outline, facts, _LONGEST_REQUEST)
    _add_remarks(outline, remarks_in(facts.prompts), least_weight=_LIKELY_FACT)
    if not (known := str(outline)):
        return ""
    parts = [known]
    if facts.last_reply:
        parts.append(f"The last message of that session's agent, not mine:\n{_block_quote(facts.last_reply)}")
    parts.append(_HANDOVER_END)
    return "\n\n".join(parts)


def _block_quote(reply: str) -> str:
    """A long reply keeps its start, which says what was done, and its end, which says what is next."""
    lines = [line for line in visible(mask_credentials(reply).text).splitlines() if line.strip()]
    text = "\n".join(lines).replace(prompt_text.HANDOVER_CLOSING, "")
    if len(text) > _LONGEST_LAST_REPLY:
        half = _LONGEST_LAST_REPLY // 2
        text = f"{text[:half].rsplit(None, 1)[0]} […] {text[-half:].split(None, 1)[-1]}"
    return "> " + text.replace("\n", "\n> ")


def _add_essentials(paragraph: Paragraph, facts: Facts, width: int) -> None:
    """What matters most of each topic, so that no topic crowds out another."""
    _add_requests(paragraph, facts.requests[:1], width)
    _add_rules(paragraph, facts, least_weight=TYPED + LASTING, most=6)
    _add_requests(paragraph, facts.requests[1:3], width * 2 // 3)
    paragraph.add(Topic.FAILING, map(failure_words, facts.failing[:2]))
    _add_rules(paragraph, facts, least_weight=TYPED, most=4)
    paragraph.add(Topic.TODOS, (safe(todo.text, 90) for todo in facts.todos[:3]))
    paragraph.add_files(facts.files[:8])


def _add_details(paragraph: Paragraph, facts: Facts, width: int) -> None:
    _add_commits(paragraph, facts)
    _add_requests(paragraph, facts.requests[3:], width)
    paragraph.add(Topic.WORKED, whole_commands(facts.worked[:2]))
    paragraph.add_files(facts.files[8:20])
    _add_rules(paragraph, facts, least_weight=TYPED, most=20)
    paragraph.add(Topic.TODOS, (safe(todo.text, 90) for todo in facts.todos[3:10]))
    _add_rules(paragraph, facts, least_weight=LASTING, most=4)


def _add_requests(paragraph: Paragraph, requests: list[Request], width: int) -> None:
    for request in requests:
        state = "unfinished, " if request.is_unfinished else ""
        author = f"{prompt_text.APPROVED_PLAN} " if request.is_plan else ""
        paragraph.add(Topic.TASK, [f'{state}{author}"{_shortened(request, width)}"'], [request.first_call])


def _shortened(request: Request, width: int) -> str:
    """A long request keeps its start, and its closing words if those are likely to be what was asked."""
    if len(request.text) <= width or not request.closing or len(request.closing) > width // 2:
        return safe(request.text, width)
    return f"{safe(request.text, width - len(request.closing))} {safe(request.closing, width)}"


def _add_commits(paragraph: Paragraph, facts: Facts) -> None:
    """Adds the first after each request, which names the work where the request was a link, and the last."""
    chosen = []
    for request in facts.requests[:3]:
        chosen += [commit for commit in facts.commits if commit.call >= request.first_call][:1]
    chosen += facts.commits[-1:]
    subjects = (safe(commit.subject, 90) for commit in chosen)
    paragraph.add(Topic.COMMITTED, subjects, order=(commit.call for commit in chosen))


def _add_rules(paragraph: Paragraph, facts: Facts, *, least_weight: int, most: int) -> None:
    """Adds the weightiest, and of those the latest. They are written oldest first."""
    rules = facts.rules
    places = [place for place, rule in enumerate(rules) if rule.weight >= least_weight]
    chosen = sorted(places, key=lambda place: (rules[place].weight, place), reverse=True)[:most]
    paragraph.add(Topic.RULES, (quoted(rules[place].text, 300) for place in chosen), order=chosen)


def _add_remarks(paragraph: Paragraph, remarks: list[Remark], *, least_weight: int) -> None:
    """Adds the likeliest facts, and of those the latest, unless a rule or a request has already said them."""
    said = str(paragraph)
    places = [
        place
        for place, remark in enumerate(remarks)
        if remark.weight >= least_weight and remark.text not in said
    ]
    chosen = sorted(places, key=lambda place: (remarks[place].weight, place), reverse=True)[:_MOST_REMARKS]
    paragraph.add(Topic.SAID, (quoted(remarks[place].text, 300) for place in chosen), order=chosen)
