"""The flags that override a model's window and prices for one run."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ctxtop.core.session.overrides import Override


def add_window(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--window", metavar="TOKENS", help="the window's size, such as 200k or 1m")


def add_price(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--price", metavar="LIST", help="dollars a million tokens: input=5,output=25,cache_read=0.5"
    )


def given(args: argparse.Namespace) -> "Override":
    from ctxtop.core.session.overrides import NO_OVERRIDE, Override, parse_prices, parse_size

    window, price = getattr(args, "window", None), getattr(args, "price", None)
    sized = Override(window=parse_size(window, "--window")) if window is not None else NO_OVERRIDE
    return sized.over(parse_prices(price)) if price is not None else sized
