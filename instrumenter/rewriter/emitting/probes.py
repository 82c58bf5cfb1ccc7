"""Writes probes into a clone, saving only what is live."""

from collections import deque
from collections.abc import Callable

from instrumenter.agent.layout import CONSTANTS
from instrumenter.rewriter.analysis.effects import FLAGS
from instrumenter.rewriter.analysis.instructions import Condition
from instrumenter.rewriter.emitting import templates
from instrumenter.rewriter.emitting.code_cache import CodeCache
from instrumenter.rewriter.target import AX, CX, RED_ZONE_BYTES, Probing


class ProbeWriter:
    def __init__(self, cache: CodeCache, probing: Probing) -> None:
        self.cache = cache
        self.probing = probing
        self._stubs: deque[Callable[[], None]] = deque()
        self._routine_sets: set[bool] = set()
        self._scratch = sum(1 << number for number in cache.target.scratch_registers)

    def defer(self, write: Callable[[], None]) -> None:
        """Puts rarely run code behind the function."""
        self._stubs.append(write)

    def write_deferred(self) -> None:
        while self._stubs:
            self._stubs.popleft()()

    def write_routines(self) -> None:
        for keep_flags in sorted(self._routine_sets):
            self.cache.align(64)
            template = templates.routines(self.cache.target, lines=self.probing.lines, keep_flags=keep_flags)
            for name, offset in template.labels:
                self.cache.labels[name, keep_flags] = len(self.cache.data) + offset
            self.cache.put_template(template)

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
        cache = self.cache
        if red_zone:
            cache.put("skip_red_zone")
        if slot is not None:
            cache.put("pass_slot", value=slot)
        elif value is not None:
            cache.put("pass_value", value=value)
        else:
            cache.put("spill", CX)
        cache.call((routine, keep_flags))
        cache.put("unspill", CX)
        if red_zone:
            cache.put("unskip_red_zone")

    def _borrow(self, live: int, red_zone: bool) -> tuple[int, list[tuple[str, str]], int]:
        """A register for a counter, the pieces that go before and after it, and the bytes that they push."""
        target = self.cache.target
        if live & FLAGS:
            register, pieces, pushed = AX, [("save_flags", "restore_flags")], 2 * target.arch.word_size
        elif dead := self._scratch & ~live:
            return (dead & -dead).bit_length() - 1, [], 0
        else:
            register, pieces, pushed = (
                target.least_used_register,
                [("spill", "unspill")],
                target.arch.word_size,
            )
        if red_zone:
            return register, [("skip_red_zone", "unskip_red_zone"), *pieces], pushed + RED_ZONE_BYTES
        return register, pieces, pushed

    def counter_cost(self, live: int) -> int:
        return 4 * bool(live & FLAGS) + (not self._scratch & ~live)

    def count(
        self, slot: int | None, live: int, red_zone: bool, *, claim: bool = False
    ) -> list[tuple[int, int]]:
        """Adds one to a counter. With `claim`, first gives the thread its block if it has none.

        Returns the offsets of its main instructions, each with the bytes that it has pushed by then.
        """
        cache = self.cache
        register, pieces, pushed = self._borrow(live, red_zone)
        offsets = [(len(cache.data), 0)] if pieces else []
        for before, _ in pieces:
            cache.put(before, register)
        offsets.append((len(cache.data), pushed))
        retry = ("load", len(cache.data))
        if claim:
            cache.label(retry)
        cache.put("load_thread", register)
        if claim:
            cache.put("test_thread", register)
            cache.jump(("claim", retry), Condition.ZERO)
            self.defer(lambda: self._write_claim(retry))
        if slot is not None:
            offsets.append((len(cache.data), pushed))
            cache.put("count", register, value=slot)
        offsets.append((len(cache.data), pushed))
        for _, after in reversed(pieces):
            cache.put(after, register)
        return offsets

    def _write_claim(self, retry: tuple[str, int]) -> None:
        self.cache.label(("claim", retry))
        self.call("on_request", 0, value=CONSTANTS["OP_CLAIM"], red_zone=self.cache.target.has_red_zone)
        self.cache.jump(retry)
