import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxtop.core.views.layout import fit_label, fit_path, relative


@pytest.mark.parametrize(
    ("label", "width", "fitted"),
    [
        ("Read website/src/components/Config.js", 37, "Read website/src/components/Config.js"),
        ("Read website/src/components/Config.js", 30, "Read website/…/Config.js"),
        ("Read website/src/components/Config.js", 17, "Read …/Config.js"),
        (r"Edit C:\work\shop\src\orders.py", 24, r"Edit C:\…\src\orders.py"),
        ("git diff origin/main HEAD", 21, "git diff origin/main…"),
    ],
)
def test_paths_lose_their_middle(label, width, fitted):
    assert fit_label(label, width) == fitted


@given(st.lists(st.text("abc .", min_size=1, max_size=12), min_size=1, max_size=6), st.integers(14, 60))
def test_a_path_fits_and_keeps_its_name(parts, width):
    fitted = fit_path("/".join(parts), width)
    assert len(fitted) <= width
    assert fitted.endswith(parts[-1])


def test_only_paths_that_start_in_the_folder_become_relative():
    assert relative("cp /a/b/x /z/a/b/y /a/bc/w", "/a/b") == "cp x /z/a/b/y /a/bc/w"
