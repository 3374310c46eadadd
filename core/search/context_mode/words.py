"""The words that a person meant by a query, whatever an engine makes of it."""

from ctxtop.core.base.errors import CtxtopError

MAX_QUERY, MAX_WORDS = 2000, 64

_FILLERS = frozenset(
    """a about an and any are as at be been but by can could did do does for from had has have how i in
    into is it its me my near not of on or should that the their there these this those to was we were
    what when where which who why will with would you""".split()  # noqa: SIM905
)
_WRAPPING = "\"'`“”‘’«»()[]"
_ENDINGS = ",.;:?!*"


def checked_query(query: str) -> str:
    """Arguments can hold bytes that are not UTF-8, which SQLite refuses."""
    if len(query) > MAX_QUERY or len(query.split()) > MAX_WORDS:
        raise CtxtopError(f"The query is over the limit of {MAX_QUERY:,} characters or {MAX_WORDS} words.")
    if not query_words(query):
        raise CtxtopError("The query is empty.")
    return query.encode(errors="replace").decode().strip()


def query_words(query: str) -> list[str]:
    """Split at spaces, less the quotes and sentence marks around a word. `C++` and `=>` stay whole."""
    words: dict[str, str] = {}
    for part in query.replace("\0", " ").split():
        bare = part.lstrip(_WRAPPING).rstrip(_WRAPPING + _ENDINGS)
        word = bare if any(letter.isalnum() for letter in bare) else part
        words.setdefault(word.lower(), word)
    return list(words.values())


def holds(text: str, word: str) -> bool:
    return word.lower() in text.lower()


def is_filler(word: str) -> bool:
    """A word that only makes a query a sentence, so that nobody minds a hit without it."""
    return word.lower() in _FILLERS


def key_words(words: list[str]) -> list[str]:
    """Less the fillers, unless they are all there is."""
    return [word for word in words if not is_filler(word)] or words
