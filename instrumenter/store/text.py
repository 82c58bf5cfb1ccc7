def storable(text: str) -> str:
    """Replace the surrogates that stand for undecodable bytes, which SQLite's binding refuses."""
    return text.encode("utf-8", "replace").decode("utf-8")
