"""Draws this folder's pictures from the demo's invented data. Needs rsvg-convert and DejaVu Sans Mono."""

import asyncio
import re
import subprocess
from pathlib import Path

from ctxtop.core.integrations.demo.stage import staged_demo
from ctxtop.tui.app import CtxtopApp

WIDE, NARROW = (160, 45), (60, 20)
SEARCH = ["slash", *"checkout_failed", "enter"]
# Name: size, light theme, and groups of keys with a pause after each.
SHOTS = {
    "overview": (WIDE, False, [SEARCH, ["b"], ["4", "down"]]),
    "why": (WIDE, False, [["2"], SEARCH, ["w"]]),
    "advice-sources": (WIDE, False, [["3"], ["6"], ["down"]]),
    "tools-probe": (WIDE, True, [["2"], ["p"], [*"access.log", "enter"], [], ["2", "down"]]),
    "compare": (WIDE, False, [["C"], ["enter"], []]),
    "narrow": (NARROW, False, [["b"]]),
    "narrow-light": (NARROW, True, [["3"]]),
}


async def shoot(demo, size, light, steps):
    app = CtxtopApp(demo.project, demo.session, light=light)
    async with app.run_test(size=size) as pilot:
        for keys in [[], *steps]:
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
    for name, shot in SHOTS.items():
        with staged_demo() as demo:
            to_png(asyncio.run(shoot(demo, *shot)), Path(__file__).with_name(f"{name}.png"))
