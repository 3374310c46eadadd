"""The flags that override a model's window and prices for one run."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `ctxtop status` imports this, and mostly needs neither.
    import argparse

    from ctxtop.core.api.overrides import Override


def add_window(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--window", metavar="TOKENS", help="the window's size, such as 200k or 1m")


def add_price(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--price", metavar="LIST", help="dollars a million tokens: input=5,output=25,cache_read=0.5"
    )


def given(args: argparse.Namespace) -> Override:
    from ctxtop.core.api.overrides import parse_override

    return parse_override(getattr(args, "window", None), getattr(args, "price", None))
