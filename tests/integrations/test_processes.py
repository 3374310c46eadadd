import subprocess
import sys

from ctxtop.core.agents.hooks.processes import CommandLine, agent_command_line


def test_options_are_read_in_each_of_their_forms():
    line = CommandLine(
        ("agent", "--deny", "a", "b", "-p", "go", "--deny=c", "d", "--file=e", "f", "--file", "g", "h")
    )
    assert line.values("--deny", many=True) == ["a", "b", "c", "d"]
    assert line.values("--file") == ["e", "g"]
    assert (line.has("--file"), line.has("--fil")) == (True, False)


def test_a_running_process_gives_its_command_line_and_an_ended_one_none(tmp_path):
    command = [sys.executable, "-c", "print(flush=True); input()", "--deny", "a b"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=tmp_path) as process:
        process.stdout.readline()
        line = agent_command_line("running", process.pid)
        process.communicate(b"\n")
    assert (line.values("--deny"), line.cwd) == (["a b"], tmp_path)
    assert agent_command_line("ended", process.pid) is None
