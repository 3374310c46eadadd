"""Usage from agents whose count of the prompt is meant to include the cache."""

from ctxtop.core.model.records import Usage


def inclusive_usage(
    prompt: int | None, output: int | None, read: int | None = 0, written: int | None = 0
) -> Usage:
    """A count too small to hold what was read from the cache or written to it did not include that."""
    prompt, read, written = max(prompt or 0, 0), read or 0, written or 0
    if prompt < read:
        prompt += read + written
    elif prompt < read + written:
        prompt += written
    return Usage(prompt, max(output or 0, 0), read, written, reported=prompt > 0)
