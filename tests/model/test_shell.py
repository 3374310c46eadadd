import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.model.shell import join_path, parse_command, programs


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("git -C api diff --stat | head", "git diff"),
        ("cd web && CI=1 timeout 90 npm run build 2>&1 | tail -5", "npm run build"),
        ("env GOCACHE=/tmp/go go test ./...", "go test"),
        ("uv run --with x python3 -m pytest -q", "pytest"),
        ("sudo -u app /usr/bin/make -j4 check", "make check"),
        ("bash -lc 'export A=1; cargo test'", "cargo test"),
        ("gh pr view 12", "gh pr view"),
        ("python scripts/seed.py --all", "python seed.py"),
        ("python - <<'EOF'\nimport os; os.listdir()\nEOF", "python"),
        ('for f in a b; do wc -l "$f"; done', "wc"),
        ("# Look first\nls -la", "ls"),
        ("echo '{}' | jq .", "jq"),
        ("rm -rf build && npm run build", "npm run build"),
        ("nvm use 20 && npm test", "npm test"),
        ('conda activate x && eval "$(pyenv init -)" && pytest', "pytest"),
        ("for f in a b; do [ -f $f ] || continue; pytest $f; done", "pytest"),
        ("kill 12; bash scripts/e2e.sh", "bash"),
        ("git add -A && git commit -m x", "git commit"),
        ("pnpm --filter web exec vitest run", "vitest"),
        ("xvfb-run -a npm test", "npm test"),
        ("rm a && cp b a", "rm"),
        ("cd api", "cd"),
        ("", ""),
    ],
)
def test_a_command_is_named_by_the_program_that_matters(line, name):
    assert parse_command(line).name == name


def test_every_pipeline_is_named_and_quoted_text_is_not():
    line = "git add -A && git commit -m \"$(cat <<'EOF'\nFix; rm -rf x\nEOF\n)\" && git push"
    assert parse_command(line).names == ("git add", "git commit", "git push")


@pytest.mark.parametrize(
    ("line", "reads"),
    [
        ("nl -ba src/a.py | sed -n '1,40p'", [("src/a.py", "1,40")]),
        ("head -n 40 src/a.py", [("src/a.py", "1,40")]),
        ("head -40 a b", [("a", "1,40"), ("b", "1,40")]),
        ("tail -n 5 a", [("a", "tail 5")]),
        ("cat 'my notes.md' \"b\" c\\ d", [("my notes.md", ""), ("b", ""), ("c d", "")]),
        ("cd src && sed -n 2,9p ../a; echo ---; cat b 2>/dev/null", [("a", "2,9"), ("src/b", "")]),
        (
            "cd x; cat $(go env GOROOT)/os.go 'r/$id.tsx'",
            [("$(go env GOROOT)/os.go", ""), ("x/r/$id.tsx", "")],
        ),
        ("awk 'NR<=3' a", [("a", "NR<=3")]),
        (r"Get-Content -Raw src\b.py", [("src/b.py", "")]),
        (r'pwsh -Command "gc -TotalCount 9 C:\b.py"', [("C:/b.py", "-TotalCount 9")]),
    ],
)
def test_reads(line, reads):
    command = parse_command(line)
    assert (list(command.reads), command.only_reads) == (reads, True)


@pytest.mark.parametrize(
    "line", ["cat a | grep x", "cat *.py", "cat $FILE", "cat a > b", "sed s/a/b/ c", "ls | head"]
)
def test_these_read_no_one_file(line):
    assert parse_command(line).reads == ()


def test_a_read_among_other_commands_is_not_all_of_the_output():
    command = parse_command("cat a && make")
    assert (command.reads, command.only_reads) == ((("a", ""),), False)


@pytest.mark.parametrize(
    ("line", "writes"),
    [
        ("cat > a.py <<EOF\nx > y\nEOF", ("a.py",)),
        ("sed -i '' 's/a/b/' x y", ("x", "y")),
        ("make 2>&1 | tee -a build.log >/dev/null", ("build.log",)),
        ("echo 'a > b'", ()),
    ],
)
def test_writes(line, writes):
    assert parse_command(line).writes == writes


def test_paths_of_any_system_are_joined():
    assert join_path("/shop", "./src/../a") == "/shop/a"
    assert join_path("C:\\shop", "src\\a") == "C:/shop/src/a"
    assert join_path("/shop", "~/a") == "~/a"


@given(
    st.lists(st.sampled_from([*"'\"\\|&;()<>$`\n -", "cat ", "bash -c ", "sed ", "-m ", "python ", "<<E"]))
)
def test_any_text_is_taken(pieces):
    command = parse_command("".join(pieces))
    assert not command.only_reads or command.reads


def test_programs_look_past_wrappers_but_not_past_ctxtop_run():
    line = "cd a && sudo ctxtop run --find 'x y' -- make 2>err | wc -l; cat <<END\nctxtop search no\nEND"
    run = ["ctxtop", "run", "--find", "x y", "--", "make"]
    assert list(programs(line)) == [["cd", "a"], run, ["wc", "-l"], ["cat"]]


@pytest.mark.parametrize(
    ("line", "decisive"),
    [
        ("cd api && make && pytest -q 2>&1\n", ("make", "pytest")),
        ("make; pytest", ("pytest",)),
        ("make && pytest | tail", ("make",)),
        ("set -o pipefail; pytest | tail", ("pytest",)),
        ("pytest || echo failed", ()),
        ("pytest &", ()),
        ("bash -c 'make && pytest' | tail", ("tail",)),
    ],
)
def test_which_programs_the_exit_code_speaks_for(line, decisive):
    assert parse_command(line).decisive == decisive


def test_powershells_here_strings_and_blocks_name_no_files():
    command = parse_command(
        "$body = @'\nIt's late -> NO record\n'@\nif ($body) { Get-Content a.json -Raw; cat b }"
    )
    assert (command.writes, [read.path for read in command.reads]) == ((), ["a.json", "b"])
