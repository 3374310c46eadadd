"""The hook: one event in, one answer out.

It runs after every tool call, and nearly all of them pass. So this module decides from the size of a result
and the name of its file, and imports the rest only when there is work to do.
"""

from ctxtop.core.agents.hooks import events
from ctxtop.core.agents.hooks.events import DEFAULT_AGENT, read_event
from ctxtop.core.integrations.hook import notes
from ctxtop.core.integrations.hook.bulk import is_bulky

__all__ = ["DEFAULT_AGENT", "hook"]


def hook(data: bytes, agent: str = DEFAULT_AGENT) -> str:
    """The answer to one of an agent's hook events. Empty if the agent should go on as it would have."""
    event = read_event(agent, data)
    if event.window_tokens and event.model and event.transcript:
        notes.record_window_once(event.transcript, event.model, event.window_tokens)
    if event.kind == events.TOOL_RESULT:
        if (output := event.output()) and event.session and is_bulky(output):
            from ctxtop.core.integrations.hook.keep_out import keep_out

            return keep_out(agent, event, output)
    elif event.kind == events.OWN_TOOL_CALL:
        from ctxtop.core.integrations.hook.journal import announce

        return announce(agent, event)
    elif event.kind == events.AT_PROMPT:
        from ctxtop.core.api.at_prompt import reply_at_prompt

        return event.showing(reply_at_prompt(agent, event))
    elif event.kind:
        from ctxtop.core.integrations.hook.compaction import speak

        return speak(agent, event)
    return ""
