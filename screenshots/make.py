"""Draws this folder's pictures from the demo's invented data. Needs rsvg-convert and DejaVu Sans Mono."""

import asyncio
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from ctxtop.core.api.install import staged_demo
from ctxtop.tui.app import CtxtopApp

WIDE, NARROW = (160, 45), (60, 20)


def search(words):
    return ["slash", *words, "enter"]


# Name: size, the app's options, and groups of keys with a pause after each.
SHOTS = {
    "overview": (WIDE, {}, []),
    "top": ((160, 14), {"table": True}, []),
    "by-cause": ((100, 30), {}, [["r"], ["down", "enter"]]),
    "advice-usage": (WIDE, {}, [["2"], ["6"], [], []]),
    "usage": ((100, 36), {}, [["6"], [], []]),
    "searches": (WIDE, {}, [["3"], ["down"], ["up"]]),
    "why": (WIDE, {}, [search("checkout_failed"), ["w"]]),
    "past-sessions": ((100, 20), {}, [["o"], search("duplicate receipts"), []]),
    "tools-probe": (WIDE, {"light": True}, [["4"], ["p"], [*"access.log", "enter"], [], ["4"]]),
    "compare": (WIDE, {}, [["C"], [*"receipts"], ["enter"], []]),
    "narrow": (NARROW, {}, []),
}


async def shoot(demo, size, options, steps):
    app = CtxtopApp(demo.project, demo.session, **options)
    async with app.run_test(size=size) as pilot:
        for keys in [[], [], [], *steps]:
            await pilot.press(*keys)
            await pilot.pause(1.5)
        return app.export_screenshot()


def to_png(svg, path):
    # Leading spaces must survive, and the font must be exactly one cell wide, with no ligatures.
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1).replace(
        "Fira Code, monospace", "DejaVu Sans Mono"
    )
    svg = re.sub(r"font-size: 20px", "font-size: 20.26px", svg)
    subprocess.run(["rsvg-convert", "--output", path], input=svg.encode(), check=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or SHOTS:
        with staged_demo(datetime.now(UTC)) as demo:
            to_png(asyncio.run(shoot(demo, *SHOTS[name])), Path(__file__).with_name(f"{name}.png"))
