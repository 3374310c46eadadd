"""What the user says a model's window and prices are. It wins over everything else."""

import fnmatch
import functools
import os
import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.paths import NO_FILE, FileStamp, data_home, file_stamp

WINDOW_VARIABLE = "CTXTOP_WINDOW"

_Size = Annotated[int, Meta(ge=1000, le=1 << 40)] | None
_Price = Annotated[float, Meta(ge=0, le=1e6)] | None


class Override(Struct, frozen=True, forbid_unknown_fields=True):
    """Sizes are in tokens, and prices in dollars for a million."""

    window: _Size = None
    compacts_at: _Size = None
    input: _Price = None
    output: _Price = None
    cache_read: _Price = None
    cache_write: _Price = None
    cache_write_1h: _Price = None

    def over(self, other: "Override") -> "Override":
        given = {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}
        return msgspec.structs.replace(other, **given)


NO_OVERRIDE = Override()


class Overrides(Struct, frozen=True):
    """All that the user has said. The API loads it once for a job, and passes it down."""

    by_pattern: tuple[tuple[str, Override], ...] = ()
    """Each with the model or the glob that it is for. A later one wins over an earlier one."""

    def for_model(self, model: str) -> Override:
        merged = NO_OVERRIDE
        for pattern, override in self.by_pattern:
            if pattern == model or fnmatch.fnmatchcase(model.lower(), pattern.lower()):
                merged = override.over(merged)
        return merged

    def with_default(self, override: Override) -> "Overrides":
        """These, with `override` for whatever they leave open."""
        return Overrides((("*", override), *self.by_pattern))


NO_OVERRIDES = Overrides()


def overrides_file() -> Path:
    return data_home() / "models.toml"


def load_overrides(given: Override | None = None) -> Overrides:
    """The user's file, the environment and `given`, each of which wins over the one before."""
    path = overrides_file()
    by_pattern = list(_tables_in(path, file_stamp(path)).items())
    if window := os.environ.get(WINDOW_VARIABLE):
        by_pattern.append(("*", Override(window=parse_size(window, WINDOW_VARIABLE))))
    if given and given != NO_OVERRIDE:
        try:  # Making a struct checks no limits.
            by_pattern.append(("*", msgspec.convert(msgspec.structs.asdict(given), Override)))
        except msgspec.ValidationError as error:
            raise CtxtopError(f"The given window or price is not valid: {error}.") from None
    return Overrides(tuple(by_pattern))


@functools.lru_cache(1)  # The app asks on every key press.
def _tables_in(path: Path, stamp: FileStamp) -> dict[str, Override]:
    if stamp == NO_FILE:
        return {}
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=dict[str, Override])
    except ValueError as error:
        raise CtxtopError(f"{path}: {error}") from None


def parse_size(text: str, source: str) -> int:
    """`200000`, `200,000`, `200k` or `1m`."""
    found = re.fullmatch(
        r"(\d{1,12}(?:\.\d{1,6})?)([km]?)", re.sub(r"[,_](?=\d{3})", "", text.strip().lower())
    )
    size = round(float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]]) if found else 0
    if size < 1000:
        raise CtxtopError(f"{source}: {text!r} is not a size of 1,000 tokens or more, such as 200k or 1m.")
    return size


def parse_prices(text: str) -> Override:
    """`input=5,output=25,cache_read=0.5`."""
    pairs = (pair.partition("=") for pair in text.lower().replace("-", "_").replace("$", "").split(","))
    try:
        prices = {name.strip(): float(value) for name, _, value in pairs}
        if prices.keys().isdisjoint(("window", "compacts_at")):
            return msgspec.convert(prices, Override)
    except ValueError:
        pass
    raise CtxtopError(
        f"{text!r} is not a list of prices such as input=5,output=25,cache_read=0.5,cache_write=6.25."
    )
