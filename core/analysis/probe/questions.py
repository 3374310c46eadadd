"""A person's own questions with the answers that they expect, and how many each engine's replies hold."""

import csv
import io
import json
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.base.saved_text import saved_text
from ctxtop.core.search.matcher import Query
from ctxtop.core.search.traces import Scratch, Searchable

MOST_BYTES = 4_000_000
_ASKS = ("question", "questions", "query", "q")
_ANSWERS = ("answer", "answers", "expected", "expected answer", "expect", "a")
_FORMAT = "Put a question and its answer on each line, with a tab or a comma between them."


class OwnQuestion(NamedTuple):
    text: str
    answers: tuple[str, ...]  # A reply that holds any of them is right.


class AskedQuestion(Struct, frozen=True):
    question: str
    answers: tuple[str, ...]
    rank: int | None  # Of the first hit that holds an answer.
    reply_bytes: int


class EngineScore(Struct, frozen=True):
    engine: str
    route: str
    answered: int
    median_reply_bytes: int
    questions: tuple[AskedQuestion, ...]


def ask_questions(
    path: Path, questions: Sequence[OwnQuestion], scratches: Sequence[Scratch], job: Job
) -> list[EngineScore]:
    if not path.exists():
        raise CtxtopError(f"{path}: no such file.")
    scores: list[EngineScore] = []
    for scratch in scratches:
        job.step("Indexing")
        with scratch(path) as engine:
            scores += (score(engine, route, questions, job) for route in engine.routes)
    return scores


def score(engine: Searchable, route: str, questions: Sequence[OwnQuestion], job: Job) -> EngineScore:
    asked = []
    for done, (question, answers) in enumerate(questions):
        job.step(f"Asking {engine.name}", done, len(questions))
        reply = engine.search(question, route=route)
        texts = enumerate((_spaced(f"{hit.title}\n{hit.text}") for hit in reply.hits), 1)
        rank = next(
            (rank for rank, text in texts if any(_spaced(answer) in text for answer in answers)), None
        )
        asked.append(AskedQuestion(question, answers, rank, len(reply.text.encode(errors="replace"))))
    median = round(statistics.median(result.reply_bytes for result in asked))
    return EngineScore(
        engine.name, route, sum(result.rank is not None for result in asked), median, tuple(asked)
    )


def _spaced(text: str) -> bytes:
    """Case and line breaks make no difference to an answer."""
    return b" ".join(fold(text).split())


def read_questions(path: Path) -> list[OwnQuestion]:
    """From a table with a question and its answers in each row, or from JSON objects with those keys."""
    if not path.is_file():
        raise CtxtopError(f"{path} is not a file." if path.exists() else f"{path}: no such file.")
    text = saved_text(path, MOST_BYTES, "a list of questions")
    if text is None:
        raise CtxtopError(f"{path} is not text. {_FORMAT}")
    questions = []
    for place, (question, *answers) in _json_rows(text) or _table_rows(text, path):
        if not question or not any(answers):
            raise CtxtopError(
                f"{path}, {place}: {'an answer' if question else 'a question'} is missing. {_FORMAT}"
            )
        try:
            questions.append(OwnQuestion(Query(question).text, tuple(filter(None, answers))))
        except CtxtopError as error:
            raise CtxtopError(f"{path}, {place}: {error}") from None
    if not questions:
        raise CtxtopError(f"{path} has no questions. {_FORMAT}")
    return questions


def _json_rows(text: str) -> list[tuple[str, list[str]]]:
    """Empty unless the text is a list of objects, or has one on each line."""
    items: Any = None
    for document in (text, f"[{','.join(line for line in text.split(chr(10)) if line.strip())}]"):
        with suppress(ValueError, RecursionError):
            items = items if isinstance(items, list) else json.loads(document)
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        return []
    return [(f"item {number}", list(_json_cells(item))) for number, item in enumerate(items, 1)]


def _json_cells(item: dict[str, Any]) -> Iterator[str]:
    fields = {key.lower(): value for key, value in item.items() if value is not None}
    for names in (_ASKS, _ANSWERS):
        value = next((fields[name] for name in names if name in fields), "")
        yield from (str(item).strip() for item in (value if isinstance(value, list) else [value]) or [""])


def _table_rows(text: str, path: Path) -> list[tuple[str, list[str]]]:
    """The separator is whichever shows a header or, without one, divides the most lines."""
    tables = []
    for separator in "\t;|,":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            rows = [(f"line {reader.line_num}", [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise CtxtopError(f"{path} cannot be read: {error}. {_FORMAT}") from None
        rows = [(place, row) for place, row in rows if any(row) and not row[0].startswith("#")]
        for at, (_, row) in enumerate(rows):
            header = [cell.lower().replace("_", " ") for cell in row]
            asks = [column for column, name in enumerate(header) if name in _ASKS][:1]
            answers = [column for column, name in enumerate(header) if name in _ANSWERS]
            if asks and answers:
                padded = ((place, row + [""] * len(header)) for place, row in rows[at + 1 :] if any(row))
                return [(place, [row[column] for column in asks + answers]) for place, row in padded]
        tables.append(rows)
    rows = max(tables, key=lambda rows: sum(len(row) > 1 for _, row in rows))
    for place, row in rows:
        # An unquoted comma in a question would pass its second half off as an answer.
        if len(list(filter(None, row))) > 2:
            raise CtxtopError(f"{path}, {place} has more than two columns. Quote the cells, or add a header.")
    has_title = len(rows) > 1 and not any(rows[0][1][1:])
    return rows[1:] if has_title else rows
