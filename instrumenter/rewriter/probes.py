"""Writes probes into a clone, saving only what is live."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from instrumenter.agent.layout import CONSTANTS
from instrumenter.rewriter import templates
from instrumenter.rewriter.code_cache import CodeCache
from instrumenter.rewriter.effects import FLAGS
from instrumenter.rewriter.instructions import Condition
from instrumenter.rewriter.target import AX, CX, RED_ZONE_BYTES, Probing


class ProbeWriter:
    def __init__(self, cache: CodeCache, probing: Probing) -> None:
        self.cache = cache
        self.probing = probing
        self._stubs: list[Callable[[], None]] = []
        self._routine_sets: set[bool] = set()
        self._scratch = sum(1 << number for number in cache.target.scratch_registers)

    def defer(self, write: Callable[[], None]) -> None:
        """Puts rarely run code behind the function."""
        self._stubs.append(write)

    def write_deferred(self) -> None:
        while self._stubs:
            self._stubs.pop(0)()

    def write_routines(self) -> None:
        for keep_flags in sorted(self._routine_sets):
            self.cache.align(64)
            template = templates.routines(self.cache.target, lines=self.probing.lines, keep_flags=keep_flags)
            for name, offset in template.labels:
                self.cache.labels[name, keep_flags] = len(self.cache.data) + offset
            self.cache.put_template(template)

    @contextmanager
    def _around(self, wanted: bool, before: str, after: str, register: int = AX) -> Iterator[None]:
        if wanted:
            self.cache.put(before, register)
        yield
        if wanted:
            self.cache.put(after, register)

    def call(
        self,
        routine: str,
        live: int,
        *,
        slot: int | None = None,
        value: int | None = None,
        red_zone: bool = False,
    ) -> None:
        keep_flags = bool(live & FLAGS)
        self._routine_sets.add(keep_flags)
        with self._around(red_zone, "skip_red_zone", "unskip_red_zone"):
            if slot is not None:
                self.cache.put("pass_slot", value=slot)
            elif value is not None:
                self.cache.put("pass_value", value=value)
            else:
                self.cache.put("spill", CX)
            self.cache.call((routine, keep_flags))
            self.cache.put("unspill", CX)

    def _dead_register(self, live: int) -> int | None:
        dead = self._scratch & ~live
        return (dead & -dead).bit_length() - 1 if dead else None

    def counter_cost(self, live: int) -> int:
        return 4 * bool(live & FLAGS) + (not self._scratch & ~live)

    def count(
        self, slot: int | None, live: int, red_zone: bool, *, claim: bool = False
    ) -> list[tuple[int, int]]:
        """Adds one to a counter. With `claim`, first gives the thread its block if it has none.

        Returns the offsets of its main instructions, each with the bytes that it has pushed by then.
        """
        offsets = [(len(self.cache.data), 0)]
        register = self._dead_register(live)
        keeps_flags = bool(live & FLAGS)
        spills = register is None and not keeps_flags
        if register is None or keeps_flags:
            register = AX if keeps_flags else self.cache.target.least_used_register
        with (
            self._around(red_zone and (spills or keeps_flags), "skip_red_zone", "unskip_red_zone"),
            self._around(keeps_flags, "save_flags", "restore_flags"),
            self._around(spills, "spill", "unspill", register),
        ):
            pushed = self.cache.target.word_size * (2 if keeps_flags else spills)
            pushed += RED_ZONE_BYTES * (red_zone and pushed > 0)
            offsets.append((len(self.cache.data), pushed))
            retry = ("load", len(self.cache.data))
            if claim:
                self.cache.label(retry)
            self.cache.put("load_thread", register)
            if claim:
                self.cache.put("test_thread", register)
                self.cache.jump(("claim", retry), Condition.ZERO)
                self.defer(lambda: self._write_claim(retry))
            if slot is not None:
                offsets.append((len(self.cache.data), pushed))
                self.cache.put("count", register, value=slot)
            offsets.append((len(self.cache.data), pushed))
        return offsets

    def _write_claim(self, retry: tuple[str, int]) -> None:
        self.cache.label(("claim", retry))
        self.call("on_request", 0, value=CONSTANTS["OP_CLAIM"], red_zone=self.cache.target.has_red_zone)
        self.cache.jump(retry)
