"""Where an export goes."""

from pathlib import Path

from ctxtop.core.analysis.export.formats import Export
from ctxtop.core.base.errors import CtxtopError
from ctxtop.core.base.files import write_atomically


def save(export: Export, path: Path) -> None:
    """Only its owner can read the file. The caller asks before replacing one."""
    if not path.parent.is_dir():
        raise CtxtopError(f"The folder {path.parent} does not exist.")
    if path.exists() and not path.is_file():
        raise CtxtopError(f"{path} is not a file.")
    # Without the mark, Excel reads a CSV file in the system's old code page.
    is_csv = path.suffix.lower() == ".csv" and not export.text.isascii()
    write_atomically(path, export.text.encode("utf-8-sig" if is_csv else "utf-8"))


def copy_to_clipboard(export: Export) -> bool:
    """False if the system has no clipboard to reach."""
    import pyperclip

    try:
        pyperclip.copy(export.text)
    except pyperclip.PyperclipException:
        return False
    return True
