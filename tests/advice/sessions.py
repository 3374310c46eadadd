"""Invented sessions of a chosen size and make-up."""

from tests.builders import Claude, prose


def grow(builder, calls, words=700):
    """Conversation: even growth, and nothing that a compaction would lose."""
    for _ in range(calls):
        builder.user(prose(words, builder.serial))
        builder.reply("Done.")
    return builder


def grow_to(builder, tokens, words=700):
    while builder.prompt < tokens:
        grow(builder, 1, words)
    return builder


def read(builder, file, words, seed=0, **range_):
    (use,) = builder.reply(tools=[("Read", {"file_path": f"{builder.cwd}/{file}", **range_})])
    builder.result(use, prose(words, seed))


def edit(builder, file):
    (use,) = builder.reply(tools=[("Edit", {"file_path": f"{builder.cwd}/{file}", "new_string": "x"})])
    builder.result(use, "Updated.")


class Cached(Claude):
    """A provider with a real cache, which serves the whole of the previous prompt unless it is `cold`."""

    cold = False
    hour = False

    def reply(self, *args, **kwargs):
        first, cached = len(self.records), 0 if self.cold or not self.prompts else self.prompts[-1]
        uses = super().reply(*args, **kwargs)
        prompt, self.cold = self.prompts[-1], False
        cached = cached if cached < prompt else 0
        for record in self.records[first:]:
            record["message"]["usage"] |= {
                "input_tokens": 0,
                "cache_read_input_tokens": cached,
                "cache_creation_input_tokens": prompt - cached,
                "cache_creation": {"ephemeral_1h_input_tokens": (prompt - cached) * self.hour},
            }
        return uses
