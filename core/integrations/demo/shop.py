"""The files of an invented web shop."""

import random
from collections.abc import Iterator

FAILURE = "ERROR checkout_failed payment_timeout order 88421"
NOUNS = ("order", "cart", "invoice", "refund", "customer", "coupon", "parcel", "payment", "stock", "receipt")
_VERBS = ("load", "price", "reserve", "settle", "cancel", "audit", "merge", "retry", "expire", "notify")

RUNBOOK = """# Runbook

## Auth

Sessions last twelve hours. Rotate the signing key each quarter.

## Billing

The payment gateway has ten seconds to answer. After that the order is parked and retried twice.

## Health

`/healthz` checks the database and the queue. Three failures in a row restart the pod.
"""


def access_log(lines: int, seed: int = 1) -> Iterator[str]:
    """Ordinary requests, with one failed checkout in the middle."""
    rng = random.Random(seed)
    for number in range(lines):
        if number == lines // 2:
            yield FAILURE + "\n"
        clock = f"{9 + number // 3600 % 12:02}:{number // 60 % 60:02}:{number % 60:02}"
        page = rng.choice(("cart", "home", "search", "item"))
        yield (
            f'10.0.{rng.randrange(256)}.{rng.randrange(256)} - - [01/Sep/2026:{clock}] "GET /{page}/'
            f'{rng.randrange(80_000)} HTTP/1.1" 200 {rng.randrange(9999)} '
            f'"Mozilla/5.0" rt={rng.random():.3f}\n'
        )


def module(noun: str, functions: int, rng: random.Random) -> str:
    parts = [f'"""Everything about {noun}s."""\n\nfrom shop import db, gateway\n\nTIMEOUT_SECONDS = 2\n']
    for _ in range(functions):
        verb = rng.choice(_VERBS)
        other = rng.choice(NOUNS)
        parts.append(
            f"\n\ndef {verb}_{noun}_{other}({noun}_id: int, attempts: int = {rng.randint(1, 5)}) -> bool:\n"
            f'    """{verb.capitalize()} the {other} that belongs to this {noun}."""\n'
            f'    {noun} = db.fetch("{noun}s", {noun}_id)\n'
            f"    if {noun} is None or {noun}.{other}_total > {rng.randrange(100, 9000)}:\n"
            f"        return False\n"
            f"    return gateway.{verb}({noun}.{other}, timeout=TIMEOUT_SECONDS, attempts=attempts)\n"
        )
    return "".join(parts)


def test_output(noun: str, tests: int, rng: random.Random) -> str:
    rows = (
        f"tests/test_{noun}s.py::test_{rng.choice(_VERBS)}_{rng.choice(NOUNS)} PASSED" for _ in range(tests)
    )
    return "\n".join([*rows, f"{tests} passed in {rng.uniform(0.4, 9):.2f}s"])


def sentences(count: int, rng: random.Random) -> str:
    return " ".join(
        f"{rng.choice(_VERBS).capitalize()} each {rng.choice(NOUNS)} before its {rng.choice(NOUNS)} ships."
        for _ in range(count)
    )
