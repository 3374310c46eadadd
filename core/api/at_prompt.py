"""ctxtop at an agent's prompt: the line above it, its keys, the `/ctxtop` command, and `--auto-compact`.

It runs at the end of every turn, and most need only the saved figures. The rest is imported on demand.
"""

import time

from ctxtop.core.agents.hooks.at_prompt import PromptReply, PromptState
from ctxtop.core.agents.hooks.events import HookEvent
from ctxtop.core.analysis.usage.readings import keep_reading
from ctxtop.core.integrations.hook import breaks
from ctxtop.core.integrations.hook.breaks import Break, Choices
from ctxtop.core.views import at_prompt as words

# Time to see that a compaction is coming, and to stop it with a key or by starting to type.
COUNTDOWN_SECONDS = 5
_GROUPINGS = ("prompt", "command", "file")


def reply_at_prompt(agent: str, event: HookEvent) -> PromptReply:
    """What the agent should draw, say and do."""
    state = event.prompt_state()
    for quota in state.quotas:
        keep_reading(agent, quota.window_minutes, quota.used_percent, quota.resets_at)

    choices = breaks.load_choices(event)
    moment = breaks.current_break(event, state, choices)
    if state.event == "command":
        return _obey(event, state, choices, moment)
    if moment is None:
        return PromptReply()
    if state.event == "compaction_failed":
        breaks.save_choices(event, choices.putting_off(moment))  # Or it would fail again at every break.
        return PromptReply(message=words.not_compacted(state.error))
    if not moment.is_time or choices.has_put_off(moment):
        return _line(state, choices, moment)
    if not state.has_keys:
        breaks.save_choices(event, choices.putting_off(moment))  # Nobody can put it off, so it is said once.
        return PromptReply(message=words.advice_without_keys(moment.decision))
    if state.event == "refresh" or breaks.obstacle(event, state, choices, moment):
        return _line(state, choices, moment)
    if state.event == "countdown_ended":
        return PromptReply(
            message=words.compacting_unasked(moment.decision),
            compact_with=_brief(event),
            message_after=words.compacted_unasked(moment.decision),
        )
    return _line(state, choices, moment)._replace(
        line=words.countdown(moment.decision, COUNTDOWN_SECONDS),
        next_event="countdown_ended",
        next_seconds=COUNTDOWN_SECONDS,
    )


def _line(state: PromptState, choices: Choices, moment: Break | None) -> PromptReply:
    """The offer, if it is time. The verdict changes when the cache lapses, so it is asked for again then."""
    if moment is None or state.is_working or choices.has_put_off(moment):
        return PromptReply()
    decision = moment.decision
    reply = PromptReply()
    if moment.is_time:
        reply = PromptReply(
            line=words.offer(decision), is_urgent=decision.urgency > 1, keys=words.keys(state)
        )
    expires_at = decision.situation.cache_expires_at
    if expires_at is None or decision.is_cold:
        return reply
    return reply._replace(next_event="refresh", next_seconds=expires_at - time.time() + 1)


def _obey(event: HookEvent, state: PromptState, choices: Choices, moment: Break | None) -> PromptReply:
    """The reply to a key or to `/ctxtop`."""
    command = state.command.strip().lower()
    if command in ("pause", "resume"):
        choices = choices._replace(is_paused=command == "pause")
        breaks.save_choices(event, choices)
        message = words.PAUSED if choices.is_paused else words.RESUMED
        if not state.auto_compact:
            message = words.NOT_AUTOMATIC
    elif command not in ("", "compact", "later", *_GROUPINGS):
        message = words.HELP
    elif moment is None:
        message = words.NO_CALL
    elif command == "compact" and state.is_working:
        message = words.BUSY
    elif command == "compact":
        return PromptReply(
            message=words.COMPACTING, compact_with=_brief(event), message_after=words.COMPACTED
        )
    elif command == "later":
        choices = choices.putting_off(moment)
        breaks.save_choices(event, choices)
        message = words.put_off(choices.put_off_until_tokens)
    else:
        window = words.window_text(breaks.whole_session(event), command, state.columns)
        if _line(state, choices, moment).line:
            remark = words.left_to_the_person(breaks.obstacle(event, state, choices, moment))
        else:
            remark = words.verdict_sentence(moment.decision, time.time())
        message = f"{window}\n{remark}".rstrip()
    return _line(state, choices, moment)._replace(message=message)


def _brief(event: HookEvent) -> str:
    from ctxtop.core.analysis.brief.compose import brief_text

    return brief_text(breaks.whole_session(event))
