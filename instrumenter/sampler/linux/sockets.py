"""Names sockets by their addresses, from the tables in /proc/PID/net."""

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from instrumenter.chores import Chore

_LISTENING = "0A"
# A busy server's tables are long, so they may take only one part in this many of our time.
_READING_SHARE = 50


class SocketNames:
    def __init__(self) -> None:
        self._names: dict[int, str] = {}  # by inode
        self._reading = Chore(_READING_SHARE)

    def name(self, tid: int, inode: int) -> str:
        if inode not in self._names and self._reading.is_allowed:
            with self._reading.doing():
                self._names = {inode: "a socket", **dict(_sockets(Path(f"/proc/{tid}/net")))}
        return self._names.get(inode, "a socket")


def _sockets(folder: Path) -> Iterator[tuple[int, str]]:
    """A server's connections go by its own address, since each client has another port."""
    for protocol in ("tcp", "udp"):
        # Closed connections linger by the thousand, without an inode.
        rows = [row for name in (protocol, f"{protocol}6") for row in _rows(folder / name) if row[9] != "0"]
        served = {local[-4:] for _, local, _, state, *_ in rows if state == _LISTENING}
        for _, local, remote, *_, inode in (row[:10] for row in rows):
            is_served = local[-4:] in served or remote.endswith(":0000")
            yield (
                int(inode),
                f"{protocol} on {_address(local)}" if is_served else f"{protocol} to {_address(remote)}",
            )
    for row in _rows(folder / "unix"):
        yield int(row[6]), " ".join(["unix socket", *row[7:]])


def _rows(table: Path) -> Iterator[list[str]]:
    with (
        suppress(OSError),
        table.open(errors="replace", newline="\n") as lines,
    ):  # the protocol may be missing
        yield from (row for row in map(str.split, lines) if row and row[0].endswith(":"))


def _address(field: str) -> str:
    """The kernel prints each four bytes of it as a number."""
    digits, port = field.split(":")
    packed = bytes.fromhex(digits)
    host = ip_address(b"".join(packed[at : at + 4][::-1] for at in range(0, len(packed), 4)))
    return f"{host if host.version == 4 else f'[{host}]'}:{int(port, 16)}"
