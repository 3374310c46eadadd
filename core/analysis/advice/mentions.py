"""Whether a summary still speaks of a file, an error or an instruction. It goes by words, not meaning."""

import re
from collections.abc import Iterator

_WORD = re.compile(r"[^\W\d_]{4,}|\w*\d\w+")
_FILLER = frozenset(
    "about also because been before could does error from have here into just like make more need please"  # noqa: SIM905
    " should some sure than that their them then there these they this want were what when where which"
    " will with would your always never".split()
)
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+|\n+")
_DIRECTIVE = re.compile(
    r"\b(always|never|do not|don['’]?t|must|should|only|make sure|avoid|instead|remember|keep|please)\b", re.I
)
_ERROR_LINE = re.compile(
    r"^[ \t]*(?:E +)?(?:[\w.]{0,80}(?:Error|Exception): |error(?:\[\w+\])?: |fatal: |panic: |FAILED |--- FAIL"
    r"|\S{1,300}: error\b).*",
    re.MULTILINE,
)
_TROUBLE = re.compile(r"error|fail|not found|no such|denied|cannot", re.I)
_SHORT_MESSAGE_SENTENCES = 3
_ENOUGH = 0.6
_STEM = 6
_LOOKED_AT = 20_000


class Summary:
    def __init__(self, text: str) -> None:
        self._text = " ".join(text.lower().split())
        self._words = _words(text)
        self._names = {name.rstrip(".") for name in re.findall(r"[\w.-]+", self._text)}

    def names(self, path: str) -> bool:
        name = re.split(r"[/\\]", path.lower())[-1]
        return name in self._names if re.fullmatch(r"[\w.-]+", name) else name in self._text

    def tells_of(self, sentence: str) -> bool:
        words = _words(sentence)
        return len(words & self._words) >= _ENOUGH * len(words)


def error_in(output: str, failed: bool) -> str:
    """The line that says what went wrong, if anything did."""
    if found := _ERROR_LINE.search(output[-_LOOKED_AT:]):
        return found[0].strip()
    lines = re.sub(r"</?\w+>", "", output[:_LOOKED_AT]).splitlines() if failed else []
    telling = [line.strip() for line in lines if len(_words(line)) >= 2 and not line.startswith("Exit code")]
    return next(filter(_TROUBLE.search, telling), telling[0] if telling else "")


def instructions_in(message: str) -> Iterator[str]:
    """Every sentence of a short message. Of a long one, which is mostly pasted, those that direct."""
    if message.lstrip().startswith(("<", "[")):  # Written by the agent in the person's name.
        return
    sentences = _SENTENCE_END.split(re.sub(r"```.*?```", "", message[:_LOOKED_AT], flags=re.DOTALL).strip())
    for sentence in sentences:
        if _DIRECTIVE.search(sentence) or (
            len(sentences) <= _SHORT_MESSAGE_SENTENCES and len(_words(sentence)) >= 3 and sentence[-1] != "?"
        ):
            yield sentence.strip()


def _words(text: str) -> set[str]:
    return {word.rstrip("s")[:_STEM] for word in _WORD.findall(text.lower()) if word not in _FILLER}
