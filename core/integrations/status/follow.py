"""Bringing a note up to date from the lines added since, without reading the session again."""

import itertools

from ctxtop.core.agents.claude_code import tally
from ctxtop.core.agents.claude_code.tally import Skimmed
from ctxtop.core.analysis.advice import pace
from ctxtop.core.integrations.status.notes import Note

# Past this much news the reader is the quicker, and the figures have had room to drift.
_MOST_BYTES = 16 << 20
_LEAST_GUESSED_TO_MATTER = 150_000
# The share of skimmed tokens that may be in the wrong category. A closer race is left to the ledger.
_DRIFT = 0.15
_SMALL_FALL = 1000


def followed(note: Note, path: str, state: list[int]) -> Note | None:
    """None if the session has done anything but grow."""
    inode, size = state[:2]
    if note.agent != tally.AGENT or note.session != path or inode != note.file_state[0]:
        return None
    if not note.file_state[1] < size < note.offset + _MOST_BYTES:
        return None
    try:
        with open(path, "rb") as file:
            file.seek(note.offset)
            calls = tally.skim(file.readlines(size - note.offset), note.offset, note.read_to)
    except tally.Reshaped:
        return None
    calls = list(
        itertools.dropwhile(lambda c: (c.timestamp, c.prompt) != (note.timestamp, note.prompt), calls)
    )
    if not calls or note.just_compacted:
        return None
    composition, growths, guessed = dict(note.composition), list(note.growths), note.guessed
    for before, call in itertools.pairwise(calls):
        growth = call.prompt - before.prompt
        if call.model != note.model or call.prompt > note.holds_to or not _grow(composition, before, growth):
            return None
        growths += [growth] if pace.is_ordinary(growth, call.prompt) else []
        guessed += abs(growth)
    last = calls[-1]
    second, first = sorted(composition.values())[-2:]
    if guessed > max(_LEAST_GUESSED_TO_MATTER, last.prompt) or first - second < guessed * _DRIFT:
        return None
    return note._replace(
        timestamp=last.timestamp,
        prompt=last.prompt,
        offset=last.offset,
        composition=composition,
        headroom=note.compacts_at and max(0, note.compacts_at - last.prompt - max(last.output)),
        growths=growths[-pace.REMEMBERED_CALLS :],
        file_state=state,
        guessed=guessed,
    )


def _grow(composition: dict[str, int], call: Skimmed, growth: int) -> bool:
    """As the ledger does it: the output sizes the reply, and what arrived is the rest of the growth."""
    reply, output = dict(call.reply), max(call.output)
    shown = sum(reply.values())
    if "thinking" in reply:
        reply["thinking"] = max(0, output - shown)
    written = output if output * 2 > shown else shown  # Old versions recorded only a first event's output.
    _share(composition, reply, written)
    rest, expected = growth - written, sum(call.arrived.values())
    if "user" in call.arrived and rest < expected // 2 - _SMALL_FALL // 10:  # Thinking left with the turn.
        if rest + composition["thinking"] < -_SMALL_FALL:
            return False
        if composition["thinking"] < 2 * (expected - rest):
            rest, composition["thinking"] = rest + composition["thinking"], 0
    if rest < -_SMALL_FALL:
        return False
    if rest < 0:
        composition[max(composition, key=composition.__getitem__)] += rest
    else:
        explained = min(rest, 2 * expected + _SMALL_FALL) if expected else 0
        _share(composition, call.arrived, explained)
        composition["unexplained"] += rest - explained
    return True


def _share(composition: dict[str, int], weights: dict[str, int], tokens: int) -> None:
    whole = sum(weights.values())
    for category, weight in weights.items():
        part = tokens * weight // whole if whole else 0
        composition[category] += part
        tokens, whole = tokens - part, whole - weight
    composition["unexplained"] += tokens
