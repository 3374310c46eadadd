"""What a compaction must not lose, as of one call."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.analysis.failures.checks import (
    check_names,
    check_result,
    has_committed,
    leaves_open,
    output_of,
)
from ctxtop.core.analysis.failures.finding import ReportedFailure, first_failure
from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Block
from ctxtop.core.model.tools import Todo, ToolKind
from ctxtop.core.search.matcher import key_stems
from ctxtop.core.session.session import Session, ToolRun

# The sentences of a prompt that are the person's own, each with what it needs to stand alone.

_LOOKED_AT = 20_000

_NOT_THEIR_WORDS = re.compile(
    r"```.*?(?:```|\Z)|<<<BEGIN_.*?(?:<<<END_\w+>>>|\Z)|<(?P<tag>[\w-]+)>|^ *(?:[>|$❯⏺⎿+]|(?:- *)?//).*?$",
    re.DOTALL | re.MULTILINE,
)
# Such as "Why did the bot say this?" or "I get this error:", with the other's words on the lines below.
_BEFORE_A_QUOTATION = re.compile(
    r"(?:\b(?:say|says|said|wrote|replied|answered|printed|prints)(?: this| that| the following)?"
    r"|\b(?:this|the|its|their) (?:error|message|output|log|reply|answer|e-?mail)(?: mean)?) ?[:?] *\n\s*",
    re.IGNORECASE,
)
_BULLET = r"(?:[-*•]|\d+[.)])[ \t]+"
_LIST = re.compile(rf"^([^\n]{{1,200}}):\** *\n+((?: *{_BULLET}[^\n]+(?:\n|\Z))+)", re.MULTILINE)
_LIST_OF_RULES = re.compile(r"\W*(?:\w+ ){0,2}(?:rules|constraints|standing orders)\W*", re.IGNORECASE)
_DIRECTING_LEAD = re.compile(
    r"\b(?:never|always|do not|don['’]?t|must|avoid|only|off[- ]limits)\b", re.IGNORECASE
)
_LONGEST_LIST = 280
_SENTENCE_END = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.!?])\s+|(?<=[。！？])|\n\s*")
_EXCEPTION = re.compile(
    r"(?:except|unless|other than|apart from|(?:the )?(?:only )?exception)\b", re.IGNORECASE
)


def sentences_in(message: str) -> Iterator[str]:
    """Leaves out code, quotations and terminal output. A sentence keeps its short list and its exception."""
    text = _their_own_words(message[:_LOOKED_AT])
    held = ""
    for piece in _SENTENCE_END.split(_LIST.sub(_with_its_lead, text)):
        sentence = re.sub(rf"^{_BULLET}|\*\*", "", piece).strip()
        if held and _EXCEPTION.match(sentence):
            held = f"{held} {sentence}"
        elif sentence:
            if held:
                yield held
            held = sentence
    if held:
        yield held


def without_quotation(message: str) -> str:
    """Leaves out unmarked text after an introduction, up to a last paragraph in which the person goes on."""
    introduction = _BEFORE_A_QUOTATION.search(message, 0, _LOOKED_AT)
    if not introduction:
        return message
    if _NOT_THEIR_WORDS.match(message, introduction.end()):  # Its marks say where it ends.
        return message
    paragraphs = re.split(r"\n\s*\n", message[introduction.end() : _LOOKED_AT].strip())
    return message[: introduction.end()] + (paragraphs[-1] if len(paragraphs) > 1 else "")


def _their_own_words(text: str) -> str:
    """The text without code, marked quotations, terminal output and whatever a pair of tags encloses."""
    last_closing = {closing[1]: closing.start() for closing in re.finditer(r"</([\w-]+)>", text)}
    kept = []
    position = 0
    while found := _NOT_THEIR_WORDS.search(text, position):
        kept.append(text[position : found.start()])
        position = found.end()
        if tag := found["tag"]:
            if last_closing.get(tag, 0) >= position:
                position = text.index(f"</{tag}>", position) + len(f"</{tag}>")
            else:  # Such as `List<String>`.
                kept.append(found[0])
    return "".join(kept) + text[position:]


def _with_its_lead(found: re.Match[str]) -> str:
    """A list as one line after its lead, without which "git push" under "Never run:" would be an order."""
    lead = found[1]
    items = [re.sub(f"^ *{_BULLET}", "", line) for line in found[2].splitlines()]
    if _LIST_OF_RULES.fullmatch(lead):
        return "".join(f"Rule: {item}\n" for item in items)
    if not _DIRECTING_LEAD.search(lead):
        return found[0]
    line = f"{lead}: {'; '.join(item.strip().rstrip('.;,') for item in items)}"
    # The points of a long list may be rules by themselves.
    return f"{line}\n" if len(line) <= _LONGEST_LIST else f"{one_line(line, _LONGEST_LIST)}\n{found[2]}"


# The standing rules in what a person typed, in their own words. They are told by their wording.

# What adds to a rule's weight: words that say it lasts, and being typed by the person and not pasted.
LASTING = 1
TYPED = 2

_LONGEST_RULE = 300
_PASTED = 2500  # A longer message is mostly a plan, a review or a log that someone else wrote.

_LEAD_IN = r"(?:(?:ok(?:ay)?|and|also|but|so|oh|btw|no|yes|please|pls|just|remember(?: to)?|you should)\W+)*"
_CLAUSE = rf"(?:^|[,;:(] ?| [-–—] | (?:and|but) ){_LEAD_IN}"
_DO_NOT = r"(?:do not|don['’]?t)"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_SAYS_IT_LASTS = _any_of(
    # An order, not a description such as "always fails" or "never reached".
    rf"{_CLAUSE}(?:never(?! mind)|always) (?!\w+(?:[^e]ed|[^su]s|\wing)\b|(?:be|been|the|an?|in|on|at)\b)\w",
    r"\b(?:from now on|going forward|under no circumstances|at all times|as a rule|for the rest of th)",
    r"\b(?:every time|whenever|each time) you|\b(?:before|after) (?:every|each) (?:commit|push|change|edit)",
    r"\b(?:must|(?:you|we) should|we) (?:never|always) \w|\bi (?:never|always) want",
    rf"\b(?:off[- ]limits|you (?:must not|mustn't|are not allowed)|{_DO_NOT} ever)",
    r"\bwithout (?:asking|my (?:ok|approval|permission))",
    r"^(?:in (?:the )?future|(?:important|rule|constraint|requirement|remember)s?(?: \d+)?: ?\w)",
    r"\b(?:nunca|siempre|sempre|jamais|toujours|niemals|immer|никогда|всегда)\b",
    r"不要|必须|始终|禁止|絶対|必ず|しないで",
)
_STATES_OF_MIND = "know|think|see|have|understand|get|like|care|mind|worry|need|want|seem|forget|remember"
# These direct, and usually last.
_DIRECTING = _any_of(
    rf"{_CLAUSE}{_DO_NOT} (?!(?:{_STATES_OF_MIND}|work|match|exist|really|actually|even|you|we|they|i)\b)\w",
    rf"{_CLAUSE}(?:avoid \w|only (?:use|edit|change|touch|modify)|stick (?:to|with)|prefer \w|stop \w+ing)",
    rf"{_CLAUSE}(?:ask (?:me )?(?:before|first)|leave .{{1,50}} (?:alone|untouched|as is))",
    rf"{_CLAUSE}keep .{{1,50}} (?:unchanged|stable|intact|short|small|compatible|under \d)",
    rf"{_CLAUSE}(?:use .{{1,50}}(?: not|instead of|rather than) |no (?:new|extra) \w+(?: \w+)?(?:$|[.,!]))",
    rf"{_CLAUSE}make sure .{{0,60}}\b(?:always|never|every|before)",
    rf"\b(?:i (?:{_DO_NOT} want you|prefer)|we {_DO_NOT} (?:use|allow|commit))\b",
    r"\b(?:must (?:not|stay|remain)|you must)\b|^(?:all|every|each) (?:\w+ ){1,3}must \w",
    r"^no (?:\w+ )?\w+s (?:in \w+(?: \w+)?|allowed|please)[.!]?$|^(?:please )?use (?!it|th)[\w.-]+$",
)
# Such as "don't change anything yet": these hold only until the person speaks again.
_FOR_THE_MOMENT = _any_of(
    r"\b(?:yet|for now|right now|this time)\b",
    rf"{_DO_NOT} \w+ (?:any ?thing|it|that|this|them|(?:any )?(?:code|changes|edits|files))\W*(?:$|[,;])",
    rf"^{_DO_NOT} \w+\W*$|\bleave (?:it|that|this|them) (?:alone|untouched|as is)",
)
_WONDERING = _any_of(r"[?？].?$", rf"^{_LEAD_IN}(?:i (?:think|guess|wonder)|maybe|perhaps)\b")
_WITHDRAWING = _any_of(r"\b(?:ignore|forget|scrap|drop) (?:what i said|(?:the|that|my) \w* ?rule)")
_PERMITTING = _any_of(
    r"\b(?:you (?:can|may)(?!['’]t| not)|(?:it['’]?s|is) (?:now )?(?:ok|okay|fine))\b",
    r"\b(?:go ahead and|feel free to)\b",
    _WITHDRAWING.pattern,
)
_LIMITED = _any_of(r"\b(?:once|this time|for now|today|only|if|but|except|unless)\b")
_FORBIDDEN = _any_of(rf"\b(?:never|{_DO_NOT}|must not|avoid) (?:ever )?(?P<verb>\w+)(?P<object>[^,;(—]*)")
_CHANGING = key_stems("touch edit change modify update alter rewrite")
_KINDS_OF_PLACE = key_stems("folder directory dir file branch anything")
_RULE_WORDS = key_stems("never always not don't avoid please use ever rule") | _CHANGING | _KINDS_OF_PLACE
_LATER = " Later: "


class Typed(NamedTuple):
    """One of the person's prompts."""

    text: str
    block: Block


class Rule(NamedTuple):
    text: str
    block: Block
    weight: int
    """`TYPED` unless it is in pasted text, plus `LASTING` if its own words say that it lasts."""


def standing_rules(prompts: Sequence[Typed]) -> list[Rule]:
    """Oldest first. A rule that was repeated counts once, and one that the person lifted is left out."""
    rules: dict[frozenset[bytes], Rule] = {}
    for prompt in prompts:
        is_pasted = len(prompt.text) > _PASTED
        for sentence in sentences_in(without_quotation(prompt.text)):
            if len(sentence) > _LONGEST_RULE or _WONDERING.search(sentence):
                continue
            lasts = bool(_SAYS_IT_LASTS.search(sentence))
            if lasts or _DIRECTING.search(sentence):
                if lasts or prompt is prompts[-1] or not _FOR_THE_MOMENT.search(sentence):
                    weight = (LASTING if lasts else 0) + (0 if is_pasted else TYPED)
                    rules[frozenset(key_stems(sentence))] = Rule(sentence, prompt.block, weight)
            elif not is_pasted and _PERMITTING.search(sentence):
                rules = _after_permission(rules, sentence)
    return list(rules.values())


def _after_permission(rules: dict[frozenset[bytes], Rule], permission: str) -> dict[frozenset[bytes], Rule]:
    """Drops the rules that a permission plainly lifts. One that it may only bend is kept, with its words."""
    allowed = key_stems(permission)
    kept = {}
    for about, rule in rules.items():
        subject = about - _RULE_WORDS
        is_unrelated = not subject or len(subject & allowed) < len(subject) / 2
        if is_unrelated:
            kept[about] = rule
        elif not _lifts(permission, rule.text):
            kept[about] = rule._replace(text=f"{rule.text.partition(_LATER)[0]}{_LATER}{permission}")
    return kept


def _lifts(permission: str, rule: str) -> bool:
    """Whether it allows, for good, the very thing that the rule forbids."""
    if _WITHDRAWING.search(permission):
        return True
    if not (forbidden := _FORBIDDEN.search(rule)) or _LIMITED.search(permission):
        return False
    allowed = key_stems(permission)
    verb = key_stems(forbidden["verb"])
    has_verb = bool(allowed & (_CHANGING if verb & _CHANGING else verb))
    return has_verb and key_stems(forbidden["object"]) - _KINDS_OF_PLACE <= allowed


# What a compaction must not lose, as of one call.

_RECENT_CALLS = 600
_LAST_MOMENTS = 3  # A command that is no check counts as failing only if it is among these last calls.
_STILL_FAILING_CALLS = 80  # A check that has not been run again for this long was given up.
_TASK_WORDS = 4  # A request of fewer, such as "run the tests", matters only while it is the latest.
_ASSENT = key_stems(
    "yes yeah yep no ok okay sure thanks thank great good looks fine go ahead carry continue now"
)
# On 48 real compactions, the 20 files first by this order held 91% of those that were read again.
_FADING_CALLS = 30
_EDIT_WEIGHT = 2
_SCRATCH = re.compile(r"^/(?:private/)?(?:tmp|var)/|/Temp/|(?:^|/)\.git(?:/|$)")
_MOST_SCRATCH_FILES = 3
# These end with 1 when they find nothing or a difference, and nobody needs them repeated.
_LOOKING = re.compile(r"(?:grep|rg|ls|find|cat|diff|which|head|tail|sed|wc|ps|pgrep|git diff)?$")


class FileInUse(NamedTuple):
    path: str
    """From the session's folder, if it is inside that."""
    edited: bool
    block: Block


class OpenFailure(NamedTuple):
    command: str
    failure: ReportedFailure | None
    block: Block


class Facts(Struct, frozen=True):
    rules: list[Rule]
    tasks: list[str]
    """The person's requests that say something, oldest first."""
    todos: list[Todo]
    files: list[FileInUse]
    """Those most likely to be needed again come first."""
    worked: list[str]
    failing: list[OpenFailure]
    """Like `worked`, the latest first."""


def facts_at(session: Session, call: int | None = None) -> Facts:
    """Uses nothing later than the results of `call`. By default that is the last one."""
    last = len(session.ledger.entries) if call is None else session.ledger.entry(call).number
    prompts = _typed(session, call)
    runs = session.tool_runs(max(1, last - _RECENT_CALLS), last)
    worked, failing = _commands(session, runs, last)
    return Facts(
        rules=standing_rules(prompts),
        tasks=_tasks(prompts) or [prompt.text for prompt in prompts[:1]],
        todos=[todo for todo in session.todos(last) if todo.status != "completed"],
        files=_files(runs, last, session.reader.cwd),
        worked=worked,
        failing=failing,
    )


def _tasks(prompts: list[Typed]) -> list[str]:
    """The full requests, and after them the latest short one that is more than "yes, push it"."""
    full: list[str] = []
    short: list[str] = []
    for prompt in prompts:
        text = " ".join(sentences_in(prompt.text[:2000]))
        if len(words := key_stems(text)) >= _TASK_WORDS or not text.isascii():
            full.append(text)
            short.clear()
        elif len(words - _ASSENT) > 1:
            short.append(text)
    return full + short[-1:]


def _typed(session: Session, call: int | None) -> list[Typed]:
    """The prompts up to a call, less those that the person took back by rewinding."""
    reader = session.reader
    lifetimes = session.block_lifetimes() if session.just_rewound else session.ledger.lifetimes()
    compacted = {compaction.before_call for compaction in reader.compactions}
    typed = []
    for prompt in reader.prompts:
        lifetime = lifetimes.get(prompt.block)
        left = lifetime.left if lifetime else None
        if left is not None and (call is None or left <= call):
            was_compacted_away = left in compacted or left + 1 in compacted
            if not was_compacted_away:
                continue
        if call is None or prompt.first_call <= call:
            typed.append(Typed(prompt.command or reader.text(prompt.block), prompt.block))
    return typed


def _files(runs: list[ToolRun], last: int, folder: str) -> list[FileInUse]:
    scores = defaultdict[str, float](float)
    files: dict[str, FileInUse] = {}
    inside = folder.replace("\\", "/").rstrip("/") + "/"
    for run in runs:
        if run.failed:
            continue
        weight = 1 / (1 + (last - run.call) / _FADING_CALLS) ** 2
        written = run.tool.files_written
        for path in (*(read.path for read in run.tool.files_read), *written):
            scores[path] += weight * (_EDIT_WEIGHT if path in written else 1)
            # What a command writes outside the project is its log or its scratch file.
            is_edit = path in written and (path.startswith(inside) or run.tool.kind is not ToolKind.SHELL)
            if is_edit or path not in files:
                files[path] = FileInUse(path.removeprefix(inside), is_edit, run.request)
    ranked = [files[path] for path in sorted(scores, key=scores.__getitem__, reverse=True)]
    scratch = [file for file in ranked if _SCRATCH.search(file.path)]
    surplus = set(scratch[_MOST_SCRATCH_FILES:])
    return [file for file in ranked if file not in surplus]


def _commands(session: Session, runs: list[ToolRun], last: int) -> tuple[list[str], list[OpenFailure]]:
    """The last run of each check decides whether it works or is still failing, as far as that run went."""
    worked = []
    failing = []
    later_runs: dict[str, list[ToolRun]] = defaultdict(list)
    is_settled = False
    for run in reversed(runs):
        is_settled = is_settled or has_committed(session, run)
        checks = check_names(run.tool)
        name = checks[-1] if checks else run.tool.program
        later = later_runs[name]
        if _LOOKING.match(name) or (later and is_settled):
            continue
        if any(not checks or not leaves_open(session, rerun, run) for rerun in later):
            continue
        if not checks and not (run.failed and run.call > last - _LAST_MOMENTS):
            later.append(run)
        elif result := check_result(session, run):
            if result == "passed" and not later:
                worked.append(run.tool.command)
            elif result == "failed" and not is_settled and run.call > last - _STILL_FAILING_CALLS:
                failure = first_failure(output_of(session, run))
                failing.append(OpenFailure(run.tool.command, failure, run.results[0]))
            for check in checks or [name]:
                later_runs[check].append(run)
    return worked, failing
