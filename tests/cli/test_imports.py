import subprocess
import sys


def test_typing_extensions_is_spared_but_can_still_be_imported():
    program = (
        "import sys; from ctxtop.cli.imports import import_msgspec_quickly; import_msgspec_quickly();"
        "print('msgspec' in sys.modules, 'typing_extensions' in sys.modules); import typing_extensions"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["True", "False"]
