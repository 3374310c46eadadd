# /// script
# requires-python = ">=3.12"
# dependencies = ["ctok", "numpy"]
# ///
"""Fit the constants in estimate.py and families.py of core/model/tokens, and report their error.

    PYTHONPATH=src uv run --with tiktoken scripts/fit_estimator.py FILE...

Give it transcripts (.jsonl) and plain text in several languages. Every third transcript
and a third of each text is held out.
"""

import json
import random
import sys
from pathlib import Path

import ctok
import numpy as np

from ctxtop.core.model.tokens import counting
from ctxtop.core.model.tokens.families import CLASSES

COUNTERS = {
    "Claude to 4.6": lambda text: ctok.token_count(text, "4.6") - 7,
    "Claude from 4.7": lambda text: ctok.token_count(text, "4.8") - 6,
    "GPT": counting.count,
}
SIZE = len(CLASSES)
BITS = np.array([code.bit_count() for code in range(256)])
rng = random.Random(1)


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from strings(item)
    elif isinstance(value, dict):
        if "input" in value or "input_schema" in value or "parameters" in value:
            yield json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        else:
            yield from strings(list(value.values()))


def samples(path):
    text = path.read_text(errors="replace")
    if path.suffix == ".jsonl":
        found = {s[:5000] for line in text.split("\n") if line for s in strings(json.loads(line))}
        pool = sorted(s for s in found if len(s) > 300 and " " in s)
        most = 45
    else:
        pool = [text[start : start + 2000] for start in range(0, len(text) - 2000, 2000)]
        most = 8
    return rng.sample(pool, min(most, len(pool)))


def class_pairs(text):
    class_of = np.zeros(256, int)
    for number, (members, _) in enumerate(CLASSES):
        class_of[list(members)] = number
    classes = class_of[np.frombuffer(text.encode(errors="replace"), np.uint8)]
    return np.bincount(classes[:-1] * SIZE + classes[1:], minlength=SIZE * SIZE)


def features(pairs, codes):
    flips = BITS[codes[:, None] ^ codes[None, :]].ravel()
    continues = np.array([0x80 in members for members, _ in CLASSES])
    per_byte = [np.repeat(values, SIZE) for values in (np.ones(SIZE), BITS[codes], continues)]
    return pairs @ np.stack([per_byte[0], flips, *per_byte[1:]], 1)


def fit(shapes, counts):
    """Least relative error. Weights stay positive, so that no text can come out below zero."""
    return np.linalg.lstsq(shapes / counts[:, None], np.ones(len(counts)), rcond=None)[0].clip(0)


def search_codes(pairs, labels):
    def loss(codes):
        shapes = features(pairs, codes)
        return sum(np.mean(abs(shapes @ fit(shapes, counts) / counts - 1)) for counts in labels)

    codes = np.array([rng.randrange(256) for _ in CLASSES])
    best = loss(codes)
    for heat in np.linspace(0.0015, 0, 15_000):
        trial = codes.copy()
        for _ in range(rng.choice([1, 1, 2, 3])):
            trial[rng.randrange(SIZE)] ^= 1 << rng.randrange(8)
        if (score := loss(trial)) <= best + heat * rng.random():
            codes = trial
            best = score
    return best, list(codes)


def main(paths):
    rows = [
        ((number if path.endswith(".jsonl") else place) % 3 == 2, text)
        for number, path in enumerate(paths)
        for place, text in enumerate(samples(Path(path)))
    ]
    held = np.array([is_held for is_held, _ in rows])
    pairs = np.array([class_pairs(text) for _, text in rows], float)
    labels = {name: np.array([count(text) for _, text in rows], float) for name, count in COUNTERS.items()}
    training = [counts[~held] for counts in labels.values()]
    codes = np.array(min(search_codes(pairs[~held], training) for _ in range(3))[1])
    print(f"{(~held).sum()} texts fitted, {held.sum()} held out; codes:", *(f"{c:08b}" for c in codes))
    shapes = features(pairs, codes)
    for name, counts in labels.items():
        weights = fit(shapes[~held], counts[~held])
        print(name, "weights", weights.round(4))
        rivals = {
            "characters / 4": np.array([len(text) / 4 for _, text in rows]),
            "estimate": shapes @ weights,
        }
        rivals["o200k x factor"] = labels["GPT"] * np.median(counts / labels["GPT"])
        for rival, guess in rivals.items():
            errors = np.quantile(abs(guess / counts - 1)[held], [0.5, 0.9, 0.99])
            print(f"  {rival}: median, 90th and 99th percentile error", errors.round(3))


if __name__ == "__main__":
    main(sys.argv[1:])
