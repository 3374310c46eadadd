import sys

import platformdirs.macos
import platformdirs.unix
import pytest

from ctxtop.core.base.paths import data_home


@pytest.mark.parametrize(
    ("system", "folders"), [("linux", platformdirs.unix.Unix), ("darwin", platformdirs.macos.MacOS)]
)
def test_the_usual_data_folder_is_that_of_platformdirs(monkeypatch, system, folders):
    monkeypatch.delenv("CTXTOP_HOME")
    monkeypatch.setattr(sys, "platform", system)
    assert data_home() == folders("ctxtop", appauthor=False).user_data_path


@pytest.mark.skipif(sys.platform != "linux", reason="The variable is Linux's.")
def test_the_data_folder_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.delenv("CTXTOP_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    assert data_home() == tmp_path / "ctxtop"
