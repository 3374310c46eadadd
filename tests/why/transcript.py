"""A transcript on disk that a test adds to, step by step."""

from tests.builders import Claude, Codex


class Recording:
    def __init__(self, path, project=None):
        self.path, self.builder = path, Claude(cwd=project or path.parent, id=path.stem)
        self.builder.user("Find out what went wrong.")
        self._save()

    def _save(self):
        self.builder.write(self.path)
        return self

    def say(self, text="Done."):
        self.builder.reply(text)
        return self._save()

    def tool(self, name, arguments, reply, **fields):
        (use,) = self.builder.reply(tools=[(name, arguments)])
        self.builder.result(use, reply)
        self.builder.records[-1].update(fields)
        return self._save()

    def real(self, server, tool, **arguments):
        """Calls the real context-mode, and records it as the plugin would be."""
        name = f"mcp__plugin_context-mode_context-mode__{tool}"
        return self.tool(name, arguments, server.call(tool, **arguments))

    def compact(self, summary="We looked at the logs."):
        self.builder.compact(summary, 500)
        return self._save()


def codex_transcript(path, name, arguments, reply, event=None, **call_fields):
    codex = Codex(cwd=path.parent)
    codex.user("Find out what went wrong.")
    (use,) = codex.reply(tools=[(name, arguments)])
    next(each for each in codex.records if each["payload"].get("call_id"))["payload"].update(call_fields)
    if event:
        codex.add("event_msg", **event, call_id=use)
    codex.result(use, reply)
    codex.reply("Done.")
    return codex.write(path)
