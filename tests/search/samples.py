import json
import random

NEEDLE = "ERROR checkout_failed payment_timeout order 88421"
NOTE = (
    "# Auth\nTokens expire hourly.\n\n# Billing\nInvoices are retried.\n\n# Health\nThe database is pinged.\n"
)


def access_log(count=700):
    pick = random.Random(1).randrange
    lines = [
        f'10.0.{pick(256)}.{pick(256)} - - "GET /api/items/{pick(9999)} HTTP/1.1" 200' for _ in range(count)
    ]
    lines[count // 2] = NEEDLE
    return "\n".join(lines) + "\n"


def _repeat(pattern):
    return "".join(pattern.format(n) for n in range(400))


_ROWS = [{"id": n, "status": "paid", "note": f"café order {n}"} for n in range(300)]

# File name: text, a common word, and the encoding.
FORMATS = {
    "a.log": (access_log(), "HTTP", "utf-8"),
    "a.json": (json.dumps(_ROWS, indent=2), "status", "utf-8"),
    "min.json": (json.dumps(_ROWS, separators=(",", ":")), "status", "utf-8"),
    "a.md": (_repeat("## Part {0}\n\nThe service restarts.\n\n"), "service", "utf-8"),
    "a.py": (_repeat("def step_{0}(value):\n    # Add.\n    return value + {0}\n\n"), "return", "utf-8"),
    "a.csv": (_repeat("{0},paid,12.50,Größe\r\n"), "paid", "cp1252"),
    "a.xml": (_repeat('<item id="{0}"><name>widget</name></item>'), "item", "utf-8"),
    "cjk.txt": (_repeat("今天的订单已经处理完成了第{0}次。"), "订单", "utf-8"),
    "colour.log": (_repeat("\x1b[32mINFO\x1b[0m request \x1b[1m{0}\x1b[0m done\n"), "INFO", "utf-8"),
    "wide.log": (access_log(), "HTTP", "utf-16"),
}
