// ctxtop's mod for Claude Code. `ctxtop install` writes this file, and `ctxtop uninstall` removes it.
// It passes events to `ctxtop hook` and draws the reply. Claude Code never waits for that between turns.

const HOOK = HOOK_COMMAND;
const AUTO_COMPACT = AUTO_COMPACT_SETTING;
const TIMEOUT_MS = 15000;
const NO_ANSWER = "ctxtop did not answer. `ctxtop doctor` checks it.";
// The command's output is indented under its name.
const OUTPUT_MARGIN = 8;

let isInteractive = false;
let lastTranscript;
let turn = {};
let shown = {};
let timer;
// Counts what makes a reply out of date.
let changes = 0;

function draw($, reply) {
  shown = reply;
  $.ui.invalidate("ui.render");
}

function clear($) {
  changes += 1;
  timer?.cancel();
  draw($, {});
}

// The first releases with mods lack this call. They cannot tell of an open dialog, so one is assumed.
async function sessionInfo($) {
  try {
    return await $.session.info();
  } catch {
    return { transcriptPath: lastTranscript, state: { status: "waiting" } };
  }
}

async function promptState($) {
  const info = await sessionInfo($);
  return {
    ...turn,
    session_id: await $.session.id(),
    transcript_path: info.transcriptPath,
    has_dialog: info.state?.status === "waiting",
    is_typing: (await $.prompt.read()).text !== "",
  };
}

async function ask($, event) {
  const usage = await $.session.usage();
  const stdin = JSON.stringify({
    kind: "at_prompt",
    auto_compact: AUTO_COMPACT,
    model: await $.session.model(),
    context_window: { context_window_size: usage.context.window },
    usage,
    ...event,
  });
  return JSON.parse((await $.process.run(HOOK, { stdin, timeoutMs: TIMEOUT_MS })).stdout);
}

// Resolves to the reply's message. If ctxtop is missing, slow or broken, only a command gets one.
async function send($, event) {
  clear($);
  const sentAt = changes;
  try {
    const state = await promptState($);
    const reply = await ask($, { ...state, ...event });
    const compacts = reply.compact_with !== null;
    if (compacts && JSON.stringify(await promptState($)) !== JSON.stringify(state)) {
      return sentAt === changes ? send($, event) : "";
    }
    if (sentAt !== changes) return compacts ? "" : reply.message;
    draw($, reply);
    if (compacts) timer = $.clock.after(0, () => compact($, reply));
    else if (reply.next_event) sendLater($, { event: reply.next_event }, reply.next_seconds * 1000);
    return reply.message;
  } catch {
    return event.event === "command" ? NO_ANSWER : "";
  }
}

async function sendAndLog($, event) {
  const message = await send($, event);
  if (message) $.ui.log(message);
}

function sendLater($, event, milliseconds = 0) {
  timer?.cancel();
  if (isInteractive) timer = $.clock.after(milliseconds, () => sendAndLog($, event));
}

async function compact($, reply) {
  let error;
  try {
    error = (await $.session.compact({ instructions: reply.compact_with })).skip;
  } catch (thrown) {
    error = String(thrown?.message ?? thrown);
  }
  if (error === undefined) $.ui.log(reply.message_after);
  else await sendAndLog($, { event: "compaction_failed", error });
}

export function register(on) {
  on("session.start", async ($, e, next) => {
    isInteractive = e.isInteractive;
    if (isInteractive) {
      await $.command.register({
        name: "ctxtop",
        description: "Show what fills the context window",
        argumentHint: "[prompt|command|file|compact|later|pause|resume]",
      });
    }
    sendLater($, { event: "refresh" });
    return next(e);
  });

  on("session.end", ($, e, next) => {
    turn = {};
    lastTranscript = undefined;
    clear($);
    return next(e);
  });

  on("session.compact", ($, e, next) => {
    if (!e.agentId && e.trigger !== "precompute") clear($);
    return next(e);
  });

  on("turn.start", ($, e, next) => {
    if (!e.agentId) {
      turn = { is_working: true };
      clear($);
    }
    return next(e);
  });

  on("classic.Stop", ($, e, next) => {
    lastTranscript = e.transcript_path;
    if (e.background_tasks) turn.has_jobs = e.background_tasks.length > 0 || e.session_crons?.length > 0;
    return next(e);
  });

  on("turn.complete", ($, e, next) => {
    if (!e.agentId) {
      turn = { has_jobs: turn.has_jobs, has_answered: e.reason === "answer", answer: e.answer };
      sendLater($, { event: "turn_ended" });
    }
    return next(e);
  });

  on("command.run", { command: "ctxtop" }, async ($, e) => {
    const columns = e.presentation.columns - OUTPUT_MARGIN;
    const text = await send($, { event: "command", command: e.args, columns });
    return { text, isTextDisplayOnly: true };
  });

  on("ui.render", { component: "AbovePrompt" }, ($, e, next) => {
    const { line, keys, is_urgent } = shown;
    if (!line?.length || e.props.hasSurvey || e.props.isWorking || e.props.view?.agentId) return next(e);
    const { Box, Button, Text } = $.ui.resolve(e);
    const keysWidth = keys.reduce((width, key) => width + `  ${key.key}: ${key.label}`.length, 0);
    const room = e.props.bodyColumns - keysWidth - "● ".length;
    return (
      <Box gap={2}>
        <Text wrap="truncate">
          <Text color={is_urgent ? "error" : "warning"}>● </Text>
          {line.find((text) => text.length <= room) ?? line.at(-1)}
        </Text>
        {keys.map(({ key, label, command }) => (
          <Box key={`${command}-box`} flexShrink={0}>
            <Button
              plain
              key={command}
              hotkey={key}
              label={label}
              onPress={() => sendLater($, { event: "command", command })}
            />
          </Box>
        ))}
      </Box>
    );
  });
}
