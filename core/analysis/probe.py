"""Testing a search engine on a person's own file: with planted words, or with their own questions."""

import csv
import io
import json
import random
import re
import statistics
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from ctxtop.core.base.compressed import PAGE_BYTES, pages
from ctxtop.core.base.decoding import Encoding, clean, detect_encoding, fold, saved_text
from ctxtop.core.base.document import Document
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job
from ctxtop.core.search.findings import Scratch, Searchable
from ctxtop.core.search.matcher import Query, is_filler
from ctxtop.core.search.store.passages import has_headings, split

# The planted-word test: hide words in a copy of a file, index it, and see which come back.

SEARCH_CALL_BYTES = 400  # About what the calls to index and to search add to the window.
_EDGES = 2
_SPREAD = (0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875)


class PlantedWord(Struct, frozen=True):
    word: str
    place: str
    byte: int  # In the copy.


class ProbeTrial(Struct, frozen=True):
    plant: PlantedWord
    query: str  # The word, alone or after a common one.
    stored: bool
    matched: bool
    in_reply: bool
    reply_bytes: int


class ProbeRoute(Struct, frozen=True):
    route: str
    trials: tuple[ProbeTrial, ...]
    misses: int
    absent_word_returns_nothing: bool
    median_reply_bytes: int
    pasting_is_cheaper: bool
    passed: bool


class ProbeReport(Document, kw_only=True):
    path: str
    engine: str
    file_bytes: int
    copy_bytes: int
    common_word: str | None
    routes: list[ProbeRoute]
    passed: bool
    beside: tuple["ProbeReport", ...] = ()
    """After context-mode's report, ctxtop's on the same copy."""


class _Waiting(NamedTuple):
    byte: float  # In the original.
    word: str
    place: str


def plant_and_search(path: Path, scratch: Scratch, *, words: Sequence[str] = (), job: Job) -> ProbeReport:
    """`words` are planted along with the invented ones. Every engine gets the same copy of a given file."""
    for word in words:
        Query(word)
    if not path.is_file():
        raise CtxtopError(f"{path} is not a file." if path.exists() else f"{path}: no such file.")
    with path.open("rb") as file:
        head = file.read(PAGE_BYTES)
    if (encoding := detect_encoding(head)) is None:
        raise CtxtopError(f"{path} is a binary file.")
    size = path.stat().st_size
    common = _common_word(encoding.decode(head))
    invented = _invented_words(head)
    with tempfile.TemporaryDirectory(prefix="ctxtop-") as folder:
        copy = Path(folder) / path.name
        plants = _write_copy(path, copy, encoding, invented, words, job)
        job.step("Indexing the copy")
        with scratch(copy) as engine:
            absent = next(invented)
            routes = [_try_route(engine, route, plants, common, absent, size, job) for route in engine.routes]
            return ProbeReport(
                path=str(path),
                engine=engine.name,
                file_bytes=size,
                copy_bytes=copy.stat().st_size,
                common_word=common,
                routes=routes,
                passed=all(route.passed for route in routes),
            )


def _try_route(
    engine: Searchable,
    route: str,
    plants: list[PlantedWord],
    common: str | None,
    absent: str,
    size: int,
    job: Job,
) -> ProbeRoute:
    trials = []
    for done, plant in enumerate(plants):
        own = [fold(word) for word in plant.word.split()]
        for text in (plant.word, f"{common} {plant.word}") if common else (plant.word,):
            job.step(f"Searching by {route}", done, len(plants))
            trace = engine.trace(text, route=route)
            places = [term.place for term in trace.terms if fold(term.term) in own]
            trials.append(
                ProbeTrial(
                    plant,
                    text,
                    stored=bool(places) and all(places),
                    matched=bool(places) and all(place and place.rank is not None for place in places),
                    in_reply=any(all(word in fold(hit.text) for word in own) for hit in trace.reply.hits),
                    reply_bytes=len(trace.reply.text.encode()),
                )
            )
    misses = sum(not trial.in_reply for trial in trials)
    silent = not engine.search(absent, route=route).hits
    median = round(statistics.median(trial.reply_bytes for trial in trials))
    cheaper = size <= median + SEARCH_CALL_BYTES
    return ProbeRoute(route, tuple(trials), misses, silent, median, cheaper, silent and not misses)


def _common_word(head: str) -> str | None:
    counts = Counter(re.findall(r"(?<![^\W_])[^\W\d_]{3,20}(?![^\W_])", clean(head)))
    return next((word for word, _ in counts.most_common() if not is_filler(word)), None)


def _invented_words(head: bytes) -> Iterator[str]:
    """Too unlike each other, or any real word, for fuzzy matching to confuse."""
    letters = random.Random(head)
    while True:
        yield "".join(letters.choice("bdfgkmnprtvz") + letters.choice("aiou") for _ in range(6)) + "q"


def _write_copy(
    path: Path, copy: Path, encoding: Encoding, invented: Iterator[str], own: Sequence[str], job: Job
) -> list[PlantedWord]:
    """Copies the file page by page, with words at its start, on chunk edges, throughout and at its end."""
    for word in own:
        if encoding.decode(word.encode(encoding.codec, "replace")) != word:
            raise CtxtopError(f"{word} cannot be written in the file's encoding, {encoding.codec}.")
    size = path.stat().st_size
    waiting = _spread(size, invented, own)
    plants = []
    with path.open("rb") as file, copy.open("wb") as out:
        done = 0
        for number, text in enumerate(chain(encoding.decode_all(pages(file)), [""])):
            job.step("Planting words", done, size)
            length = encoding.size(text)
            characters = len(text)
            is_last = number > 0 and not text
            here = [plant for plant in waiting if is_last or plant.byte < done + length]
            waiting = waiting[len(here) :]
            for entry in reversed(here):  # From the end, so that one word does not move the next one's place.
                text = _insert(text, int((entry.byte - done) / max(length, 1) * characters), entry.word)
            places = [(plant.word, plant.place) for plant in here]
            if number == 0:
                planted = [plant.word for plant in here]
                text, edges = _plant_head(text, encoding, has_headings(path.suffix), invented, planted)
                places += edges.items()
            for word, place in places:
                plants.append(PlantedWord(word, place, out.tell() + encoding.size(text[: text.find(word)])))
            out.write(encoding.encode(text))
            done += length
        plants.append(PlantedWord(next(invented), "end", out.tell()))
        out.write(encoding.encode(f" {plants[-1].word}"))
    return sorted(plants, key=lambda plant: plant.byte)


def _spread(size: int, invented: Iterator[str], own: Sequence[str]) -> list[_Waiting]:
    """The invented words at even steps through the file and the person's own between them, in order."""
    shares = [(share, next(invented), "middle" if share == 0.5 else f"{share:.0%} in") for share in _SPREAD]
    shares += [((number + 0.6) / (len(own) + 0.3), word, "your word") for number, word in enumerate(own)]
    return [_Waiting(share * size, word, place) for share, word, place in sorted(shares)]


def _plant_head(
    text: str, encoding: Encoding, headings: bool, invented: Iterator[str], planted: list[str]
) -> tuple[str, dict[str, str]]:
    """Words at the start and on the first chunk edges, in order, since each moves the edges after it."""
    word = next(invented)
    places = {word: "start"}
    marks = len(text) - len(text.lstrip("\ufeff#"))
    text = f"{text[:marks]} {word} {text[marks:]}"
    for edge in range(_EDGES):
        chunks = list(islice(split([text], encoding, headings=headings), edge + 2))
        if len(chunks) < edge + 2:
            break
        at = len(encoding.decode(encoding.encode(text)[: chunks[edge].end]))
        at = len(text[:at].rstrip("\r\n"))
        word = next(invented)
        # An edge that runs through a word that is planted already is tested by that word.
        if not any(other in text[max(at - len(other) + 1, 0) : at + len(other) - 1] for other in planted):
            places[word] = "chunk edge"
            text = f"{text[:at]} {word} {text[at:]}"
    return text, places


def _insert(text: str, at: int, word: str) -> str:
    """At a gap close by, if there is one, so that no word or colour code is split."""
    gap = re.compile(r"[\s,]").search(text, at, at + 200)
    at = gap.start() if gap else max(min(at, len(text)), int(text.startswith("\ufeff")))
    return f"{text[:at]} {word} {text[at:]}"


# A person's own questions with the answers that they expect, and how many each engine's replies hold.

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
