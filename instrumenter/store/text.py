def storable(text: str) -> str:
    """Replace the surrogates that stand for undecodable bytes, which SQLite's binding refuses."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")
