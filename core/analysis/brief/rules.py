"""The standing rules in what a person typed, in their own words. They are told by their wording."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ctxtop.core.analysis.brief.sentences import sentences_in, without_quotation
from ctxtop.core.model.records import Block
from ctxtop.core.search.matcher import key_stems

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
