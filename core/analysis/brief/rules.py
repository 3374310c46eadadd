"""The standing rules in what a person typed, in their own words. They are told by their wording."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ctxtop.core.model.records import Block
from ctxtop.core.search.matcher import key_stems

LASTING, TYPED = 1, 2

_LOOKED_AT = 20_000
_LONGEST_RULE = 300
_PASTED = 2500  # A longer message is mostly a plan, a review or a log that someone else wrote.

_NOT_THEIR_WORDS = re.compile(
    r"```.*?(?:```|\Z)|<<<BEGIN_.*?(?:<<<END_\w+>>>|\Z)|<([\w-]+)>.*?</\1>|^ *(?:[>|$❯⏺⎿+]|//).*?$",
    re.DOTALL | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.!?])\s+|(?<=[。！？])|\s*\n\s*")
_BULLET = re.compile(r"^(?:[-*•]|\d+[.)])\s+|\*\*")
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
    r"\b(?:must (?:not|stay|remain)|you must)\b",
)
# Such as "don't change anything yet": these hold only until the person speaks again.
_FOR_THE_MOMENT = _any_of(
    r"\b(?:yet|for now|right now|this time)\b",
    rf"{_DO_NOT} \w+ (?:any ?thing|it|that|this|them|(?:any )?(?:code|changes|edits|files))\W*(?:$|[,;])",
    rf"^{_DO_NOT} \w+\W*$",
)
_WONDERING = _any_of(r"[?？].?$", rf"^{_LEAD_IN}(?:i (?:think|guess|wonder)|maybe|perhaps)\b")
_LIFTING = _any_of(
    r"\b(?:you (?:can|may)|(?:it['’]?s|is) (?:now )?(?:ok|okay|fine)|go ahead and|feel free to)\b",
    r"\b(?:ignore|forget|scrap|drop) (?:what i said|(?:the|that|my) \w* ?rule)",
)
_RULE_WORDS = key_stems("never always not don't avoid please touch edit change modify use ever anything")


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
        for sentence in sentences_in(prompt.text):
            if len(sentence) > _LONGEST_RULE or _WONDERING.search(sentence):
                continue
            if (lasts := bool(_SAYS_IT_LASTS.search(sentence))) or _DIRECTING.search(sentence):
                if lasts or prompt is prompts[-1] or not _FOR_THE_MOMENT.search(sentence):
                    weight = (LASTING if lasts else 0) + (0 if is_pasted else TYPED)
                    rules[frozenset(key_stems(sentence))] = Rule(sentence, prompt.block, weight)
            elif not is_pasted and _LIFTING.search(sentence):
                allowed = key_stems(sentence)
                rules = {about: rule for about, rule in rules.items() if not _lifts(allowed, about)}
    return list(rules.values())


def sentences_in(message: str) -> Iterator[str]:
    """Leaves out code, quotations and terminal output."""
    for sentence in _SENTENCE_END.split(_NOT_THEIR_WORDS.sub("", message[:_LOOKED_AT])):
        if sentence := _BULLET.sub("", sentence).strip():
            yield sentence


def _lifts(allowed: set[bytes], about: frozenset[bytes]) -> bool:
    subject = about - _RULE_WORDS
    return bool(subject) and 2 * len(subject & allowed) >= len(subject) + (len(subject) > 2)
