"""The sentences of a prompt that are the person's own, each with what it needs to stand alone."""

import re
from collections.abc import Iterator

from ctxtop.core.base.text import one_line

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
