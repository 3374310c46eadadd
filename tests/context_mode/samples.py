"""Invented files of many formats, and varied queries about them."""

import json
import re

from tests.context_mode.real import access_log

WORDS = """order payment refund invoice customer session timeout retry cache worker queue deploy failed
failing connection connected university universe running tests update policy policies possibility token
migrate kubernetes shipping basket größe café naïve Straße ошибка заказ 🚀 ✅
the with from""".split()  # noqa: SIM905
CHINESE = "今天支付失败了三次 订单已经发货 用户登录超时 数据库连接中断 缓存刷新完成".split()  # noqa: SIM905


def files(rng):
    def sentence(length=12):
        return " ".join(rng.choices(WORDS, k=length))

    def name():
        return "".join(rng.choices("bcdfgklmnprstvz", k=3)) + rng.choice(["_id", "Error", "ax", "-v2", "77"])

    def record(number):
        return {"id": number, "sku": name(), "note": sentence(4), "total": rng.randrange(99999)}

    sections = (
        f"{'#' * rng.randint(1, 3)} {rng.choice(WORDS).title()}\n\n"
        + "\n\n".join(f"{sentence(rng.randint(5, 150))} {name()}." for _ in range(rng.choice([1, 1, 3, 9])))
        for _ in range(40)
    )
    return {
        "access.log": access_log(),
        "guide.md": "\n\n".join(sections),
        "orders.json": json.dumps([record(n) for n in range(120)], indent=2),
        "events.jsonl": "\n".join(json.dumps(record(n), ensure_ascii=False) for n in range(150)),
        "packed.json": json.dumps([record(n) for n in range(120)], separators=(",", ":")),
        "sales.csv": "\r\n".join(f"{n},{name()},{sentence(2)},{rng.randrange(99999)}" for n in range(300)),
        "shop.py": "\n\n".join(
            f"def {name()}(x):\n    # {sentence(6)}\n    return std::{name()}(x) => x != {n}"
            for n in range(150)
        ),
        "chinese.txt": "\n".join(
            f"{rng.choice(CHINESE)}，{rng.choice(CHINESE)} {name()}" for _ in range(200)
        ),
        "colour.log": "\n".join(f"\x1b[31m{name()}\x1b[0m {sentence(5)}" for _ in range(150)),
    }


def queries(rng, texts, count):
    """Pairs of a query and the word that its author is after."""
    vocabularies = [sorted(set(re.findall(r"\w[\w-]+", text))) for text in texts]

    def word():
        return rng.choice(rng.choice(vocabularies))

    def early():
        return rng.choice(re.findall(r"\w{3,}", rng.choice(texts)[:600]))

    def typo(text):
        at = rng.randrange(len(text))
        return text[:at] + rng.choice(["", "e", "9"]) + text[at + 1 :]

    shapes = [
        lambda w: (w, w),
        lambda w: (w.upper(), w),
        lambda w: (f"{rng.choice([*WORDS, 'HTTP', 'note', 'return'])} {w}", w),
        lambda w: (f"{w} {word()} {word()}", w),
        lambda w: (f"where is the {w}?", w),
        lambda w: (f'"{w}" NOT ({word()})', w),
        lambda w: (typo(w), w),
        lambda w: (f"{typo(w)} {rng.choice(WORDS)}", w),
        lambda w: (w[1:].lstrip("-") or w, w),
        lambda w: (w[:2], w[:2]),
        lambda w: (f"std::{w}", w),
        lambda w: (w + "s", w),
    ]
    pick = [word, word, early, lambda: rng.choice(WORDS)]
    return [shapes[number % len(shapes)](rng.choice(pick)()) for number in range(count)]
