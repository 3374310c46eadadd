import random
import shutil
import subprocess
from pathlib import Path

import pytest

from ctxtop.core.search.store.ignore import is_private, walk

FILES = [
    "a.py",
    "b.log",
    "#c",
    "d e",
    "{a,b}",
    "src/a.py",
    "src/b.log",
    "src/x/a1.py",
    "src/x/b.log",
    "x/src/a.py",
]
PATTERNS = [
    *("*", "!*/", "!*.py", "*.log", "!b.log", "/a.py", "src", "src/", "/src/*", "!src/x", "!/src/x/", "x/**"),
    *(
        "**/x/b.log",
        "src/**/a*.py",
        "a[[:digit:]].py",
        "[!a].*",
        "\\#c",
        "#c",
        "d e  ",
        "{a,b}",
        "{a,b}.*",
        "[",
        "!",
    ),
]


def write(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("text")


def found(folder, root=None):
    files = (each for each in walk(root or folder, Path("/nowhere")) if isinstance(each, Path))
    return sorted(each.relative_to(folder).as_posix() for each in files)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_the_rules_agree_with_git(tmp_path, home):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    write(tmp_path, FILES)
    write(home, [".config/git/ignore"])
    lists = [
        home / ".config/git/ignore",
        *(tmp_path / name for name in (".git/info/exclude", ".gitignore", "src/.gitignore")),
    ]
    write(tmp_path, [".git/info/exclude"])
    pick = random.Random(1)
    for number in range(60):
        for file in lists:
            file.write_text("\n".join(pick.sample(PATTERNS, pick.randrange(3))))
        if not number:
            lists[2].write_text("*\n!*/\n!*.py\n")
        listed = subprocess.check_output(
            ["git", "ls-files", "-oz", "--exclude-standard"], cwd=tmp_path, text=True
        )
        assert found(tmp_path) == sorted(listed.split("\0")[:-1]), [file.read_text() for file in lists]


def test_the_global_file_is_the_one_that_git_is_told_of(project, home):
    write(project, ["a.py", "b.log"])
    (home / ".gitconfig").write_text("[core]\n\texcludesFile = ~/mine\n")
    (home / "mine").write_text("*.log\n")
    assert found(project) == ["a.py"]


def test_naming_an_ignored_folder_takes_its_files_but_not_private_ones(project):
    write(project, ["logs/a.log", "logs/private.log"])
    (project / ".gitignore").write_text("logs/\n*.log\n")
    (project / ".ctxtopignore").write_text("private.log\n")
    assert found(project, project / "logs") == ["logs/a.log"]


@pytest.mark.parametrize("codec", ["utf_8", "utf_8_sig", "utf_16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_what_is_private(project, codec, line_end):
    write(project, ["a.log", "vault/b.log", "src/vault"])
    (project / "link").symlink_to("vault/b.log")
    (project / ".gitignore").write_text("*.log\n")
    (project / "vault/.gitignore").write_text("!b.log\n")
    (project / ".ctxtopignore").write_bytes(f"# Keys{line_end}vault/{line_end}".encode(codec))
    names = ["a.log", "src/vault", "vault/b.log", "link"]
    assert [is_private(name) for name in names] == [False, False, True, True]
