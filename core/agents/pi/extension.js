// ctxtop's extension for Pi. `ctxtop install` writes this file, and `ctxtop uninstall` removes it.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";

const HOOK = HOOK_COMMAND;
const OWN_TOOLS = "mcp__ctxtop__";
const LARGE_CHARACTERS = 20000;

export default function (pi) {
  // Resolves to the hook's answer, or to nothing if the hook fails: Pi then goes on without it.
  const ask = (ctx, event) =>
    new Promise((resolve) => {
      const child = execFile(HOOK[0], HOOK.slice(1), { timeout: 60000 }, (error, answer) =>
        resolve(error ? "" : answer),
      );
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
    const isText = (part) => part.type === "text";
    const text = message.content.filter(isText).map((part) => part.text).join("\n");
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
