"""Real agents at their interactive prompts, in tmux, against the scripted model."""

import json
import os
import shlex
import subprocess
import time
import uuid

API_KEY = "sk-ant-invented-key-for-a-loopback-model"
_PATIENCE_SECONDS = 40


class Terminal:
    """One program in a tmux server of its own."""

    def __init__(self, command, home, project, variables=(), columns=110, rows=40):
        self._tmux = ["tmux", "-u", "-f", os.devnull, "-L", f"ctxtop-test-{uuid.uuid4().hex}"]
        environment = {"HOME": str(home), "LANG": "C.UTF-8", "PATH": os.environ["PATH"], **dict(variables)}
        if "CTXTOP_HOME" in os.environ:
            environment["CTXTOP_HOME"] = os.environ["CTXTOP_HOME"]
        size = ["-x", str(columns), "-y", str(rows)]
        start = ["new-session", "-d", *size, "-c", str(project), shlex.join(command)]
        subprocess.run([*self._tmux, *start], env=environment, check=True)

    def tmux(self, *words):
        return subprocess.run([*self._tmux, *words], capture_output=True, text=True, check=False).stdout

    def close(self):
        self.tmux("kill-server")

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.press("-l", text)
        self.wait_for(text[:40])

    def submit(self, text):
        self.type(text)
        time.sleep(0.3)  # An Enter that follows at once is taken for part of a paste.
        self.press("Enter")

    def wait_until(self, condition):
        """Returns the monotonic time at which it first held."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            assert time.monotonic() < deadline, self.screen()
            time.sleep(0.05)
        return time.monotonic()

    def wait_for(self, text):
        return self.wait_until(lambda: text in self.screen())


def start_claude(model, home, project, *options, program="claude", variables=(), **size):
    state_file = home / ".claude.json"
    state = json.loads(state_file.read_text()) if state_file.exists() else {}
    state["hasCompletedOnboarding"] = True
    state["customApiKeyResponses"] = {"approved": [API_KEY[-20:]], "rejected": []}
    state["projects"] = {str(project): {"hasTrustDialogAccepted": True}}
    state_file.write_text(json.dumps(state))
    environment = {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": API_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        **dict(variables),
    }
    command = [program, "--permission-mode", "default", "--allowedTools", "Bash", "Edit", *options]
    terminal = Terminal(command, home, project, environment, **size)
    terminal.wait_for("❯")
    return terminal


def set_up_pi(model, home):
    stub = {
        "baseUrl": f"{model.url}/v1",
        "api": "openai-responses",
        "apiKey": "x",
        "models": [{"id": "gpt-5.5", "contextWindow": 272_000}],
    }
    (home / ".pi/agent").mkdir(parents=True)
    (home / ".pi/agent/models.json").write_text(json.dumps({"providers": {"stub": stub}}))
    (home / ".pi/agent/settings.json").write_text('{"compaction": {"keepRecentTokens": 10}}')


def start_pi(home, project, *options):
    command = ["pi", "--provider", "stub", "--model", "gpt-5.5", *options]
    terminal = Terminal(command, home, project, {"PI_OFFLINE": "1"})
    terminal.wait_for("/272k")
    return terminal


def set_up_codex(model, home, project):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(
        'model = "gpt-5.5"\nmodel_provider = "stub"\nsandbox_mode = "danger-full-access"\n'
        'approval_policy = "never"\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n'
        f'[model_providers.stub]\nname = "stub"\nbase_url = "{model.url}/v1"\nwire_api = "responses"\n'
        f'[projects.{json.dumps(str(project))}]\ntrust_level = "trusted"\n'
    )


def at_size(model, tokens, step):
    """A step whose call reports a prompt of this size."""

    def answer(_):
        model.prompt_tokens = tokens
        return step

    return answer
