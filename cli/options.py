"""Arguments that several commands share."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import argparse
    from datetime import date

    from ctxtop.core.api.session import Override


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_project(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--project", metavar="DIR", help="default: the git root, else the current folder")


def add_keep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keep", metavar="TIME", help="delete it after 30m, 12h, 7d...; default: never")


def add_session(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "session", nargs="?", metavar="SESSION", help="a path or an id prefix; default: the project's newest"
    )


def add_session_flag(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument(
        "--session", nargs="?", const="", metavar="S", help=f"{purpose}; without S, the newest"
    )


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        from argparse import ArgumentTypeError

        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def day(text: str) -> date:
    from argparse import ArgumentTypeError
    from datetime import date

    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a date such as 2026-09-01") from None


# The flags that override a model's window and prices for one run.


def add_window(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--window", metavar="TOKENS", help="the window's size, such as 200k or 1m")


def add_price(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--price", metavar="LIST", help="dollars a million tokens: input=5,output=25,cache_read=0.5"
    )


def overrides_from(args: argparse.Namespace) -> Override:
    from ctxtop.core.api.session import parse_override

    return parse_override(getattr(args, "window", None), getattr(args, "price", None))
