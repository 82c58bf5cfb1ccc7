"""Reads files for another user's process with that user's rights, so that it cannot borrow root's.

The kernel decides: the file is opened by a thread that has the user's ids and no capabilities.
"""

import errno
import os
import pwd
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from instrumenter.hosts.linux import procfs, system_calls
from instrumenter.hosts.linux.system_calls import RESOLVE_BENEATH, RESOLVE_IN_ROOT, RESOLVE_NO_MAGICLINKS
from instrumenter.log import ignoring
from instrumenter.named_files import Rights, require_regular


class User(NamedTuple):
    uid: int
    gid: int
    groups: tuple[int, ...]

    def __str__(self) -> str:
        try:
            return f"user {pwd.getpwuid(self.uid).pw_name}"
        except KeyError:
            return f"user {self.uid}"


def _users_of(status: dict[str, str]) -> list[User]:
    """Two, in a set-user-ID program: whoever started it, and the one that it reads files as."""
    uids, gids, groups = ([*map(int, status[name].split())] for name in ("Uid", "Gid", "Groups"))
    return [User(uids[kind], gids[kind], tuple(groups)) for kind in (0, 3)]


def _user_with_id(uid: int) -> User:
    try:
        entry = pwd.getpwuid(uid)
    except KeyError:
        return User(uid, uid, ())
    return User(uid, entry.pw_gid, tuple(os.getgrouplist(entry.pw_name, entry.pw_gid)))


def _open_below(folder: int, path: Path, flags: int, resolve: int) -> int:
    """Links such as /proc/self/cwd are refused: they lead past folders that are closed to the user."""
    found = system_calls.openat2(folder, path, os.O_PATH | os.O_CLOEXEC, resolve | RESOLVE_NO_MAGICLINKS)
    try:
        return _reopen(found, path, flags)
    finally:
        os.close(found)


def _reopen(found: int, path: Path, flags: int) -> int:
    """`found` only points at a file, which can be looked at before it is really opened."""
    require_regular(os.fstat(found), path)
    return os.open(f"/proc/self/fd/{found}", flags)


class _Deputy:
    """A thread that opens files as a user."""

    def __init__(self, user: User) -> None:
        self._user = user
        self._thread = ThreadPoolExecutor(1)
        self._change = self._thread.submit(system_calls.use_files_as, *user)

    def open(self, root: int, path: Path, flags: int) -> int:
        if self._change.exception():
            raise self._refusal(f"the profiler may not take on the rights of {self._user}, who named it")
        try:
            return self._thread.submit(_open_below, root, path, flags, RESOLVE_IN_ROOT).result()
        except OSError as error:
            if error.errno == errno.ENOSYS:
                raise self._refusal(f"it takes Linux 5.6 to open it as {self._user}, who named it") from error
            if error.errno in (errno.EACCES, errno.EPERM, errno.ELOOP, errno.EXDEV):
                raise self._refusal(f"the program's {self._user} may not read it") from error
            raise

    def close(self) -> None:
        self._thread.shutdown()

    @staticmethod
    def _refusal(reason: str) -> PermissionError:
        return PermissionError(errno.EACCES, reason)


class ProgramsRights(Rights):
    """A file is read if every other user with a say may read it, or if it lies within a chosen path.

    Those with a say are the users of the process, and of each descendant that brings in a file of its own.
    """

    def __init__(self, pid: int, chosen: Sequence[Path]) -> None:
        self._held = ExitStack()
        self._deputies: dict[User, _Deputy] = {}
        self._loaded: set[tuple[int, int]] = set()  # devices and inodes
        self._links = {Path(f"/proc/{pid}/exe")}
        self._roots: set[Path] = set()  # a process in a container has its files there
        self._pid = pid
        self._add(_users_of(procfs.status(pid)))
        self._is_roots = os.geteuid() == 0 and not self._deputies
        # Held from now on, since the program's user may be able to put a link in their place.
        self._chosen = {
            path.absolute(): self._held.enter_context(_pointing_at(path)) for path in chosen if path.exists()
        }

    @property
    def other_users(self) -> list[int]:
        return sorted({user.uid for user in list(self._deputies)})

    def note_loaded(self, pid: int, file: os.stat_result) -> None:
        self._roots.add(Path(f"/proc/{pid}/root"))
        if (identity := (file.st_dev, file.st_ino)) in self._loaded:
            return
        is_descendant = pid != self._pid
        with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
            status = procfs.status(pid)
            self._add(_users_of(status))
            is_descendant = int(status["Tgid"]) != self._pid
        # By now a descendant may have ended, or changed its user. Whoever owns the file wrote its names.
        if is_descendant and self._is_roots:
            self._add([_user_with_id(file.st_uid)])
        self._loaded.add(identity)

    def vouch_for(self, link: Path) -> None:
        self._links.add(link)

    def forget(self, link: Path) -> None:
        self._links.discard(link)

    def is_vouched_for(self, path: Path) -> bool:
        return path in self._links

    def open(self, path: Path, flags: int) -> int:
        path = path.absolute()
        if not self._deputies or self.is_vouched_for(path):
            return super().open(path, flags)
        for chosen, found in self._chosen.items():
            with ignoring(OSError, doing="opening a file in a folder that the user chose"):
                if path == chosen:
                    return _reopen(found, path, flags)
                if path.is_relative_to(chosen):
                    return _open_below(found, path.relative_to(chosen), flags, RESOLVE_BENEATH)
        return self._open_as_users(path, flags)

    def close(self) -> None:
        self._held.close()

    def _open_as_users(self, path: Path, flags: int) -> int:
        root = link if (link := Path(*path.parts[:4])) in self._roots else Path(path.anchor)
        with _pointing_at(root) as folder, ExitStack() as opened:
            descriptors = []
            for deputy in list(self._deputies.values()):
                descriptors.append(deputy.open(folder, path.relative_to(root), flags))
                opened.callback(os.close, descriptors[-1])
            if not all(os.path.sameopenfile(descriptors[0], other) for other in descriptors):
                raise OSError(errno.ESTALE, "it was replaced while it was being opened")
            return os.dup(descriptors[0])

    def _add(self, users: Sequence[User]) -> None:
        for user in users:
            if user.uid not in (0, os.geteuid()) and user not in self._deputies:
                self._deputies[user] = self._held.enter_context(closing(_Deputy(user)))


@contextmanager
def _pointing_at(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_PATH)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
