// ctxtop's extension for Pi. `ctxtop install` writes this file, and `ctxtop uninstall` removes it.
// It passes events to `ctxtop hook` and draws the reply. Pi never waits for that between turns.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";

const HOOK = HOOK_COMMAND;
const AUTO_COMPACT = AUTO_COMPACT_SETTING;
const KEYS = KEY_SETTINGS;
const TIMEOUT_SECONDS = TIMEOUT_SETTINGS;
const NO_ANSWER = "ctxtop did not answer. `ctxtop doctor` checks it.";
const OWN_TOOLS = "mcp__ctxtop__";
const LARGE_CHARACTERS = 20000;

const isText = (part) => part.type === "text";
const textOf = (message) => message.content.filter(isText).map((part) => part.text).join("\n");

export default function (pi) {
  // Resolves to the hook's answer, or to nothing if the hook fails: Pi then goes on without it.
  const ask = (ctx, event) =>
    new Promise((resolve) => {
      const limit = { timeout: TIMEOUT_SECONDS[event.kind] * 1000, killSignal: "SIGKILL" };
      const child = execFile(HOOK[0], HOOK.slice(1), limit, (error, answer) => resolve(error ? "" : answer));
      child.stdin.on("error", () => {});
      child.stdin.end(
        JSON.stringify({
          session_id: ctx.sessionManager.getSessionId(),
          transcript_path: ctx.sessionManager.getSessionFile(),
          cwd: ctx.cwd,
          tools: pi.getActiveTools(),
          ...event,
        }),
      );
    });

  watchPrompt(pi, ask);

  const inputs = new Map();

  pi.on("tool_call", async (event, ctx) => {
    if (!event.toolName.startsWith(OWN_TOOLS)) {
      inputs.set(event.toolCallId, event.input);
      return;
    }
    // Pi tells an MCP server nothing about the session, so the call carries a ticket.
    const ticket = randomUUID();
    await ask(ctx, { kind: "own_tool_call", tool_use_id: ticket });
    event.input._ticket = ticket;
  });

  // This comes after every `tool_result` handler, so text that another extension removed is never stored.
  pi.on("message_end", async ({ message }, ctx) => {
    const input = message.role === "toolResult" && inputs.get(message.toolCallId);
    if (!input || message.isError) return;
    const text = textOf(message);
    if (text.length < LARGE_CHARACTERS) return;
    const { toolCallId, toolName, details } = message;
    const event = { kind: "tool_result", tool_use_id: toolCallId, tool: toolName, input, text, details };
    const record = await ask(ctx, event);
    if (!record) return;
    const content = [{ type: "text", text: record }, ...message.content.filter((part) => !isText(part))];
    return { message: { ...message, content } };
  });

  pi.on("turn_end", () => inputs.clear());

  pi.on("session_compact", async (_, ctx) => {
    const note = await ask(ctx, { kind: "after_compaction" });
    if (note) pi.sendMessage({ customType: "ctxtop", content: note, display: false });
  });
}

// The line above the prompt, its keys, and the /ctxtop command.
function watchPrompt(pi, ask) {
  let turn = {};
  let isShown = false;
  let hasDialog = false;
  let hasTyped = false;
  let isCompacting = false;
  let timer;
  // Counts what makes a reply out of date.
  let changes = 0;

  function clear(ctx) {
    changes += 1;
    isShown = false;
    clearTimeout(timer);
    if (ctx.mode === "tui") ctx.ui.setWidget("ctxtop", undefined);
  }

  function draw(ctx, { line, keys, is_urgent }) {
    isShown = true;
    ctx.ui.setWidget("ctxtop", (_, theme) => ({
      invalidate() {},
      render(width) {
        const hints = keys.map(({ key, label }) => `  ${key}: ${label}`).join("");
        const room = width - hints.length - " ● ".length;
        if (room <= 0) return []; // Pi fails on a line that is wider than the terminal.
        const text = line.find((form) => form.length <= room) ?? line.at(-1).slice(0, room);
        return [theme.fg(is_urgent ? "error" : "warning", " ● ") + text + theme.fg("accent", hints)];
      },
    }));
  }

  const promptState = (ctx) => ({
    ...turn,
    is_working: isCompacting || !ctx.isIdle() || ctx.hasPendingMessages(),
    has_dialog: hasDialog,
    is_typing: hasTyped || ctx.ui.getEditorText() !== "",
  });

  // If ctxtop is missing, slow or broken, or the session has been replaced, nothing is drawn.
  async function send(ctx, event) {
    try {
      if (ctx.mode !== "tui") return;
      clear(ctx);
      const sentAt = changes;
      const state = promptState(ctx);
      const fixed = { kind: "at_prompt", auto_compact: AUTO_COMPACT, pid: process.pid };
      const columns = process.stdout.columns - 2;
      const answer = await ask(ctx, { ...fixed, columns, ...state, ...event });
      if (!answer && event.event === "command") ctx.ui.notify(NO_ANSWER, "warning");
      const reply = JSON.parse(answer);
      const compacts = reply.compact_with !== null;
      if (compacts && sentAt !== changes) return;
      if (compacts && JSON.stringify(promptState(ctx)) !== JSON.stringify(state)) return send(ctx, event);
      if (reply.message) ctx.ui.notify(reply.message, "info");
      if (sentAt !== changes) return;
      if (reply.line.length) draw(ctx, reply);
      if (compacts) compact(ctx, reply);
      else if (reply.next_event) {
        timer = setTimeout(() => send(ctx, { event: reply.next_event }), reply.next_seconds * 1000).unref();
      }
    } catch {}
  }

  function compact(ctx, reply) {
    isCompacting = true;
    ctx.compact({
      customInstructions: reply.compact_with,
      onComplete() {
        isCompacting = false;
        ctx.ui.notify(reply.message_after, "info");
      },
      onError(error) {
        isCompacting = false;
        send(ctx, { event: "compaction_failed", error: error.message });
      },
    });
  }

  pi.registerCommand("ctxtop", {
    description: "Show what fills the context window [prompt|command|file|compact|later|pause|resume]",
    async handler(command, ctx) {
      hasTyped = false;
      send(ctx, { event: "command", command });
    },
  });

  for (const [command, key] of Object.entries(KEYS)) {
    pi.registerShortcut(key, {
      description: `/ctxtop ${command}`,
      handler(ctx) {
        if (isShown) send(ctx, { event: "command", command });
      },
    });
  }

  pi.on("session_start", (_, ctx) => {
    turn = {};
    if (ctx.mode !== "tui") return;
    // Pi's own menus and `!` commands leave the editor empty, so any typing since the break counts.
    ctx.ui.onTerminalInput((data) => void (hasTyped ||= !data.startsWith("\x1b")));
    send(ctx, { event: "refresh" });
  });

  pi.on("agent_end", ({ messages }) => {
    const last = messages.findLast((message) => message.role === "assistant");
    turn = { has_answered: last?.stopReason === "stop", answer: last ? textOf(last) : "" };
  });

  pi.on("agent_settled", (_, ctx) => {
    hasTyped = false;
    timer = setTimeout(() => send(ctx, { event: "turn_ended" }));
  });

  pi.on("ui_prompt_start", () => void (hasDialog = true));
  pi.on("ui_prompt_end", () => void (hasDialog = false));
  for (const name of ["agent_start", "session_before_compact", "session_tree", "session_shutdown"]) {
    pi.on(name, (_, ctx) => clear(ctx));
  }
}
