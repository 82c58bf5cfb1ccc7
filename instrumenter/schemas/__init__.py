"""The profile's SQL, and the marks that tell a profile from any other SQLite file."""

from pathlib import Path

APPLICATION_ID = 0x494E5354  # "INST"
FORMAT = 1


def script(name: str) -> str:
    return Path(__file__).with_name(f"{name}.sql").read_text(encoding="utf-8")


def earlier_path(profile: Path) -> Path:
    """Where a profile is kept once a newer one has taken its name."""
    return profile.with_name(f"{profile.stem}.old{profile.suffix or '.db'}")


def sqlite_uri(path: Path) -> str:
    """SQLite takes no host in a URI, so a Windows share goes into its path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)
