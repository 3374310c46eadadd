"""Which facts a summary leaves out. It goes by words, not meaning."""

import posixpath
import re

from msgspec.structs import replace

from ctxtop.core.analysis.brief.facts import Facts, OpenFailure
from ctxtop.core.search.matcher import key_stems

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
