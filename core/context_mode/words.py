"""The words that a person meant by a query, whatever an engine makes of it."""

_WRAPPING = "\"'`“”‘’«»()[]"
_ENDINGS = ",.;:?!*"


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
