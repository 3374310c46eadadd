"""Ranks sessions by what the person and the model said in them: BM25 over title, prompts and replies.

Each session's words are counted once and cached. The cache must hold no text, so a word is kept as a hash.
"""

import math
import re
import zlib
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ctxtop.core.base.cache import Cache, Entry
from ctxtop.core.base.decoding import fold
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.jobs import Job, in_parallel
from ctxtop.core.base.paths import file_stamp
from ctxtop.core.model.listing import Location
from ctxtop.core.model.records import Block, Category, parse_time
from ctxtop.core.search.history.archive import Transcript
from ctxtop.core.search.matcher import UNSPACED, Query, Term, stem
from ctxtop.core.session.session import Session, load_session

# What one use of a word counts for. A prompt counts 1.
_IN_TITLE = 3.0
_IN_REPLY = 0.2
# BM25's constants: how soon further uses of a word stop counting, and how much length is held against them.
_K1 = 1.2
_B = 0.6
_USUAL_PROMPT_WORDS = 100
_USUAL_REPLY_WORDS = 1000

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
_CAMEL_CASE_PART = re.compile(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])")


class WordCounts(Struct, array_like=True, gc=False):
    """How much each side of one conversation used each word, corrected for how much it said."""

    hashes: bytes
    """Sorted 32-bit numbers, one for each stem."""
    by_user: bytes
    """A float for each hash, as is `by_assistant`."""
    by_assistant: bytes
    began: float
    ended: float
    """Unix times. Infinite where the transcript has none."""

    def uses(self, word_hash: int, speaker: str) -> float:
        """Returns the weighted uses of a word by `user` or `assistant`, or with no speaker by both."""
        hashes = memoryview(self.hashes).cast("I")
        place = bisect_left(hashes, word_hash)
        if place == len(hashes) or hashes[place] != word_hash:
            return 0
        by_user = memoryview(self.by_user).cast("f")[place]
        by_assistant = memoryview(self.by_assistant).cast("f")[place]
        if speaker == "user":
            return by_user
        if speaker == "assistant":
            return by_assistant
        return by_user + by_assistant


class RankedSession(NamedTuple):
    transcript: Transcript
    score: float
    keywords: int
    """How many of the query's keywords the conversation has."""
    share: float
    """Their share of the weight of all keywords."""


class Ranking(NamedTuple):
    sessions: list[RankedSession]
    """Those with any keyword, best first."""
    weights: dict[Term, float]
    """Higher for a keyword that fewer conversations have."""


def rank_sessions(
    query: Query, counts: Mapping[Transcript, WordCounts], total: int, speaker: str = ""
) -> Ranking:
    """`counts` has every one of the `total` sessions that has a keyword. Equal ones keep its order."""
    weights = {}
    uses: dict[Transcript, dict[Term, float]] = {transcript: {} for transcript in counts}
    for term in query.keywords:
        # A keyword such as `syncer.go` is counted as its rarest part. The text itself settles it later.
        hashes = [_hash(word) for word in _WORD.findall(term.needle.decode())]
        holders = 0
        for transcript, words in counts.items():
            if used := min((words.uses(word_hash, speaker) for word_hash in hashes), default=0):
                uses[transcript][term] = used
                holders += 1
        weights[term] = math.log(1 + (total - holders + 0.5) / (holders + 0.5))
    whole = sum(weights.values())
    sessions = []
    for transcript, by_term in uses.items():
        if by_term:
            score = sum(weights[term] * used / (used + _K1) for term, used in by_term.items())
            share = sum(weights[term] for term in by_term) / whole
            sessions.append(RankedSession(transcript, score, len(by_term), share))
    sessions.sort(key=lambda ranked: -ranked.score)
    return Ranking(sessions, weights)


def word_counts(
    transcripts: Sequence[Transcript], may_match: Callable[[Transcript], bool], job: Job
) -> dict[Transcript, WordCounts]:
    """Returns the cached counts, with new ones for those of the other transcripts that `may_match`."""
    cache = Cache("words")
    keys = {transcript: str(transcript.location) for transcript in transcripts}
    # Taken before reading, so that a write in between outdates the counts.
    states = {key: _state(transcript) for transcript, key in keys.items()}
    encoded = cache.get_many(states)
    uncounted = [transcript for transcript, key in keys.items() if key not in encoded]
    wanted = []
    for done, transcript in enumerate(uncounted):
        job.step("Searching sessions", done, len(uncounted))
        if may_match(transcript):
            wanted.append(transcript.location)
    entries = []
    try:
        results = in_parallel(_count_words, wanted, "Reading sessions", job.progress, job.cancelled)
        for location, value in zip(wanted, results, strict=True):
            if value:
                key = str(location)
                encoded[key] = value
                entries.append(Entry(key, states[key], value))
    finally:
        cache.put_many(entries)  # After an interruption, the next search goes on from here.
    decoder = msgspec.msgpack.Decoder(WordCounts)
    return {transcript: decoder.decode(encoded[key]) for transcript, key in keys.items() if key in encoded}


def messages_of(session: Session) -> list[Block]:
    """Returns the prompts and then the replies. What a fork inherited belongs to the session it came from."""
    reader = session.reader
    prompts = [prompt.block for prompt in reader.prompts if not prompt.inherited]
    written = (block for call in reader.calls if not call.inherited for block in call.reply)
    return prompts + [block for block in written if block.category is Category.ASSISTANT]


def is_the_persons(block: Block, session: Session) -> bool:
    """Whether the person typed a block. A sub-agent's prompts were written by a model."""
    return block.category is Category.USER and not session.reader.is_subagent


def _state(transcript: Transcript) -> str:
    location = transcript.location
    # A database changes with any of its sessions, so the session's own time is used.
    return str(transcript.modified if location.thread else file_stamp(location.path))


def _count_words(location: Location) -> bytes | None:
    """Returns a session's encoded `WordCounts`, or None if it cannot be read. The search names such files."""
    prompts: list[str] = []
    replies: list[str] = []
    try:
        session = load_session(location)
        for block in messages_of(session):
            texts = prompts if is_the_persons(block, session) else replies
            texts.append(session.reader.text(block))
    except (OSError, CtxtopError):
        return None
    by_user = _weighted(prompts, _USUAL_PROMPT_WORDS)
    if not session.reader.is_subagent:
        for word_hash in _hashed_words([session.title]):
            by_user[word_hash] = by_user.get(word_hash, 0) + _IN_TITLE
    by_assistant = _weighted(replies, _USUAL_REPLY_WORDS)
    hashes = sorted(by_user.keys() | by_assistant.keys())
    reader = session.reader
    timestamps = [prompt.timestamp for prompt in reader.prompts] + [call.timestamp for call in reader.calls]
    times = [time.timestamp() for time in map(parse_time, [*timestamps, reader.last_record]) if time]
    counts = WordCounts(
        hashes=array("I", hashes).tobytes(),
        by_user=array("f", [by_user.get(word_hash, 0) for word_hash in hashes]).tobytes(),
        by_assistant=array(
            "f", [_IN_REPLY * by_assistant.get(word_hash, 0) for word_hash in hashes]
        ).tobytes(),
        began=min(times, default=math.inf),
        ended=max(times, default=-math.inf),
    )
    return msgspec.msgpack.encode(counts)


def _weighted(texts: Iterable[str], usual_words: int) -> dict[int, float]:
    """Returns each word's count, lowered where more than usual was said and raised where less was."""
    counts = _hashed_words(texts)
    verbosity = 1 - _B + _B * counts.total() / usual_words
    return {word_hash: count / verbosity for word_hash, count in counts.items()}


def _hashed_words(texts: Iterable[str]) -> Counter[int]:
    counts: Counter[int] = Counter()
    for word, count in Counter(_WORD.findall("\n".join(texts))).items():
        for word_hash in _hashes_with_parts(word):
            counts[word_hash] += count
    return counts


@lru_cache(maxsize=50_000)
def _hashes_with_parts(word: str) -> set[int]:
    """`SegmentType` counts as itself, and as `segment` and `type`."""
    return {_hash(fold(part).decode()) for part in (word, *_CAMEL_CASE_PART.findall(word))}


def _hash(folded_word: str) -> int:
    return zlib.crc32(stem(folded_word.encode()))
