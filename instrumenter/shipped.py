"""Where agent/ and schemas/ are: beside the package in a checkout, and inside it once installed."""

from pathlib import Path

PACKAGE = Path(__file__).parent
_IN_WHEEL = PACKAGE / "shipped_files"  # pyproject.toml puts them there
_PARENT = _IN_WHEEL if _IN_WHEEL.is_dir() else PACKAGE.parent

AGENT = _PARENT / "agent"
SCHEMAS = _PARENT / "schemas"
