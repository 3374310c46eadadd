"""What the person said in a session: their standing rules, their requests and their remarks."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from ctxtop.core.base.text import one_line
from ctxtop.core.model.records import Block
from ctxtop.core.search.matcher import key_stems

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
_BOLD_MARK = r"(?<![/*])\*\*(?![/*]|\.\w)"  # Not that of a glob, such as `**/*.md`.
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
        sentence = re.sub(rf"^{_BULLET}|{_BOLD_MARK}", "", piece).strip()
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
    first_call: int = 1
    plan: str = ""
    """The agent's plan, if the prompt approved one."""
    is_handover: bool = False

    @property
    def is_pasted(self) -> bool:
        """A hand-over is long, but `text` has only the words that it quotes from the person."""
        return len(self.text) > _PASTED and not self.is_handover


class Rule(NamedTuple):
    text: str
    block: Block
    weight: int
    """`TYPED` unless it is in pasted text, plus `LASTING` if its own words say that it lasts."""


def standing_rules(prompts: Sequence[Typed]) -> list[Rule]:
    """Oldest first. A rule that was repeated counts once, and one that the person lifted is left out."""
    rules: dict[frozenset[bytes], Rule] = {}
    for prompt in prompts:
        for sentence in sentences_in(without_quotation(prompt.text)):
            if len(sentence) > _LONGEST_RULE or sentence.startswith("#") or _WONDERING.search(sentence):
                continue
            lasts = bool(_SAYS_IT_LASTS.search(sentence))
            if lasts or _DIRECTING.search(sentence):
                if lasts or prompt is prompts[-1] or not _FOR_THE_MOMENT.search(sentence):
                    weight = (LASTING if lasts else 0) + (0 if prompt.is_pasted else TYPED)
                    rules[frozenset(key_stems(sentence))] = Rule(sentence, prompt.block, weight)
            elif not prompt.is_pasted and _PERMITTING.search(sentence):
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


# The requests that the work came from.

# These say nothing of what the work is about: words of assent or greeting, and those for handing work in.
_ASSENT = key_stems(
    "yes yeah yep yea no nah nope ok okay sure thanks thank great good nice cool perfect awesome excellent "
    "look fine sound right hello hi hey go ahead carry continue proceed left off now next let let's pls all "
    "both everything one option try again done work make want like think need get fix plan implement first "
    "two three four five second last through follow recommendation suggestion"
)
_CHORES = key_stems(
    "commit push pull merge rebase ship git pr branch main master latest open create new change run test "
    "lint ci failing check up back out"
)
_FULL_REQUEST_WORDS = 4  # One with fewer, such as "fix the empty pack", leans on the request before it.
_IDEOGRAPH = re.compile(r"[\u3040-\u9fff]")
_WORK_OF_AN_EDIT = 2  # In calls, besides its own.
_FADING_CALLS = 200  # Work that ended this long ago counts half.
_LEAST_SHARE = 1 / 6  # Of the work of the request that caused the most.
_LEAST_OPENING_WORK = 3
_MOST_REQUESTS = 5
_SAME_START = 60  # Characters by which a prompt that was edited and sent again is known.
_MARKUP = re.compile(rf"(?m)^ *(?:```.*|#+ +\w+:? *$|#+ |-{{3,}} *$|> )|{_BOLD_MARK}")


class Request(Struct, eq=False):
    text: str
    first_call: int
    closing: str = ""
    """Its last sentence, where that may be what was asked after a pasted log or a template."""
    is_plan: bool = False
    """The agent wrote it, and the person approved it."""
    is_unfinished: bool = False
    work: int = 0
    """The calls and edits that it caused, with those of the follow-ups that lean on it."""
    last_call: int = 0


def main_requests(
    prompts: Sequence[Typed], editing_calls: Sequence[int], last_call: int, *, is_unfinished: bool
) -> list[Request]:
    """The requests that say what the work is, the most telling first. `editing_calls` is sorted."""
    requests, in_hand = _requests_with_work(prompts, editing_calls, last_call)
    if not requests:
        return []

    def weight(request: Request) -> float:
        return request.work / (1 + (last_call - request.last_call) / _FADING_CALLS)

    heaviest, *others = sorted(requests, key=weight, reverse=True)
    heavy = [request for request in others if weight(request) >= weight(heaviest) * _LEAST_SHARE]
    unfinished = in_hand if is_unfinished else []
    if unfinished:
        unfinished[-1].is_unfinished = True
    # The first request that caused any work sets the scene for the others.
    opening = [request for request in requests if request.work >= _LEAST_OPENING_WORK]
    ranked = [heaviest, *reversed(unfinished), *heavy[:1], *opening[:1], *heavy[1:]]
    return list(dict.fromkeys(ranked))[:_MOST_REQUESTS]


def _requests_with_work(
    prompts: Sequence[Typed], editing_calls: Sequence[int], last_call: int
) -> tuple[list[Request], list[Request]]:
    """Every request, and those in hand at the end: the last full one, and its latest follow-up.

    The work after "yes, do it" counts for the requests in hand. That after "commit and push" counts for none.
    """
    requests: list[Request] = []
    in_hand: list[Request] = []
    last_full: list[Request] = []
    next_starts = [prompt.first_call for prompt in prompts[1:]] + [last_call + 1]
    for prompt, next_start in zip(prompts, next_starts, strict=False):
        request = Request(_request_text(prompt), prompt.first_call, _closing(prompt), is_plan=not prompt.text)
        subject_words = _count_subject_words(request.text)
        is_chore = not subject_words and bool(key_stems(request.text) & _CHORES)
        if in_hand and in_hand[-1].text[:_SAME_START] == request.text[:_SAME_START]:
            in_hand[-1].text = request.text
            in_hand[-1].closing = request.closing
        elif subject_words >= _FULL_REQUEST_WORDS:
            requests.append(request)
            in_hand = last_full = [request]
        elif subject_words or (is_chore and not requests):
            requests.append(request)
            in_hand = [*last_full, request]
        elif is_chore:
            continue
        edits = bisect_left(editing_calls, next_start) - bisect_left(editing_calls, prompt.first_call)
        for cause in in_hand:
            cause.work += max(1, next_start - prompt.first_call) + _WORK_OF_AN_EDIT * edits
            cause.last_call = next_start - 1
    return requests, in_hand


def _request_text(prompt: Typed) -> str:
    """The person's own sentences, with what they pasted where those say too little, as "fix this:" does."""
    own = "\n".join(sentences_in(prompt.text))
    if _count_subject_words(own) < _FULL_REQUEST_WORDS:
        own = prompt.text or prompt.plan.lstrip("# ").replace("\n", ":\n", 1)
    return " ".join(_MARKUP.sub("", own[:_LOOKED_AT]).split())


def _closing(prompt: Typed) -> str:
    sentences = [sentence for sentence in sentences_in(prompt.text[-_PASTED:]) if len(sentence) > 1]
    if not sentences or not _is_prose(sentences[-1]) or sentences[-1].startswith("#"):
        return ""
    return sentences[-1] if prompt.is_pasted or sentences[-1].endswith("?") else ""


def _count_subject_words(text: str) -> int:
    start = text[:_PASTED]
    words = [word for word in key_stems(start) - _ASSENT - _CHORES if len(word) > 2]
    return max(len(words), len(_IDEOGRAPH.findall(start)) // 2)  # These scripts put no spaces between words.


# What the person mentioned, which summaries are apt to lose.

_LEAST_REMARK_WORDS = 2
_LEAST_PROSE_SHARE = 0.6  # A line with fewer plain words is from a log or from code.
_PLAIN_WORD = re.compile(r"[(\"']?[^\W\d_]+(?:['’-][^\W\d_]+)*[)\"',.:;!?]*")
# The more of these a sentence has, the likelier it is to state a fact that only the person knows.
_SIGNS_OF_A_FACT = (
    _any_of(
        r"\b(?:btw|fyi|by the way|note|remember|in mind|for (?:context|reference|later)|heads.up|because)\b"
    ),
    _any_of(r"\b(?:is|are|was|were|has|have|will be|uses|runs|lives|goes|needs|owns|wants|decided)\b"),
    _any_of(r"\b(?:my|our|we)\b"),
    re.compile(r"\d|\w[/@_.]\w|(?<=[a-z,] )[A-Z]\w"),
)


class Remark(NamedTuple):
    text: str
    weight: int
    """How many signs it has of stating a fact."""


def remarks_in(prompts: Sequence[Typed]) -> list[Remark]:
    """The person's own sentences, oldest first, less questions, assent and pasted text."""
    remarks: dict[str, Remark] = {}
    for prompt in prompts:
        if prompt.is_pasted:
            continue
        for sentence in sentences_in(without_quotation(prompt.text)):
            if len(sentence) > _LONGEST_RULE or sentence.endswith(("?", "？", ":")):
                continue
            if _is_prose(sentence) and _count_subject_words(sentence) >= _LEAST_REMARK_WORDS:
                weight = sum(1 for sign in _SIGNS_OF_A_FACT if sign.search(sentence))
                remarks[sentence] = Remark(sentence, weight)
    return list(remarks.values())


def _is_prose(sentence: str) -> bool:
    words = sentence.split()
    plain = [word for word in words if _PLAIN_WORD.fullmatch(word) or _IDEOGRAPH.match(word)]
    return len(plain) >= _LEAST_PROSE_SHARE * len(words)
