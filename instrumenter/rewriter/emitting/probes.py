"""Writes probes into a clone, saving only what is live."""

from collections import deque
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from instrumenter.agent.layout import CONSTANTS
from instrumenter.rewriter.analysis.effects import FLAGS
from instrumenter.rewriter.analysis.instructions import Condition
from instrumenter.rewriter.emitting.code_cache import CodeCache
from instrumenter.rewriter.emitting.sample_spots import SampleSpots
from instrumenter.rewriter.emitting.slots import FunctionSlots, field
from instrumenter.rewriter.target import AX, CX, RED_ZONE_BYTES, Probing


class Test(NamedTuple):
    """A reason for a guard to take its rare way: a piece of probes.s, and the condition after it."""

    piece: str
    condition: Condition
    slot: int = 0
    # A function's slot. The test fails while the top frame is that function's.
    unless_on_top: int | None = None


HAS_NO_BLOCK = Test("test_thread", Condition.ZERO)
IS_NOT_COLLECTING = Test("test_discard", Condition.NOT_ZERO)
HAS_FRAME_TO_CLOSE = Test("compare_top_frame", Condition.ABOVE_OR_EQUAL)


def is_clear(slot: int) -> Test:
    return Test("test_slot", Condition.ZERO, slot)


def is_set(slot: int) -> Test:
    return Test("test_slot", Condition.NOT_ZERO, slot)


def lacks_frame(slots: FunctionSlots) -> Test:
    """The function is timed, and the top frame is another's."""
    return Test("test_slot_if_unequal", Condition.ZERO, slots.field("site_mask"), slots.function)


class _Saves(NamedTuple):
    """The pieces that go before and after a probe, each with its register and the bytes pushed behind it."""

    before: tuple[tuple[str, int, int], ...]
    after: tuple[tuple[str, int, int], ...]
    pushed: int


class _RareWay(NamedTuple):
    """The labels of a way out of a probe, and of the way back."""

    out: Hashable
    back: Hashable


class ProbeWriter:
    def __init__(self, cache: CodeCache, probing: Probing) -> None:
        self.cache = cache
        self.probing = probing
        self.spots = SampleSpots(cache, are_wanted=probing.counts_sites)
        self._stubs: deque[Callable[[], None]] = deque()
        self._saves = lru_cache(maxsize=None)(self._needed_saves)
        self._scratch = sum(1 << number for number in cache.target.scratch_registers)

    def defer(self, write: Callable[[], None]) -> None:
        """Puts rarely run code behind the function."""
        self._stubs.append(write)

    def write_deferred(self) -> None:
        while self._stubs:
            self.spots.unknown()
            self._stubs.popleft()()
        self.spots.unknown()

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
        self.spots.unknown()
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

    def call_with_word(
        self, routine: str, live: int, push: Callable[[int], None], red_zone: bool, **argument: int
    ) -> None:
        """`push` writes the instruction that passes a second argument. It gets the bytes pushed so far."""
        self.spots.unknown()
        if red_zone:
            self.cache.put("skip_red_zone")
        push(RED_ZONE_BYTES * red_zone)
        self.call(routine, live, slot=argument.get("slot"), value=argument.get("value"))
        self.cache.put("drop_word")
        if red_zone:
            self.cache.put("unskip_red_zone")

    def _needed_saves(self, registers: tuple[int, ...], live: int, red_zone: bool) -> _Saves:
        """Saving the flags saves ax too."""
        word_size = self.cache.target.arch.word_size
        spill = "spill", "unspill", AX, word_size
        saves = [spill, ("flags_to_ax", "flags_from_ax", AX, 0), spill] if live & FLAGS else []
        for register in registers:
            if (live | ~self._scratch) >> register & 1 and not (register == AX and live & FLAGS):
                saves.append(("spill", "unspill", register, word_size))
        if saves and red_zone:
            saves.insert(0, ("skip_red_zone", "unskip_red_zone", AX, RED_ZONE_BYTES))
        before, after, pushed = [], [], 0
        for save, restore, register, size in saves:
            after.append((restore, register, pushed))
            before.append((save, register, pushed := pushed + size))
        return _Saves(tuple(before), tuple(reversed(after)), pushed)

    def _cheapest_register(self, live: int) -> int:
        if live & FLAGS:
            return AX
        dead = self._scratch & ~live
        return (dead & -dead).bit_length() - 1 if dead else self.cache.target.least_used_register

    def counter_cost(self, live: int) -> int:
        return 4 * bool(live & FLAGS) + (not self._scratch & ~live)

    def _put_moving_stack(self, pieces: tuple[tuple[str, int, int], ...]) -> None:
        for piece, register, pushed in pieces:
            self.cache.put(piece, register)
            self.spots.within(pushed)

    def _begin(self, saves: _Saves) -> _RareWay:
        number = len(self.cache.data)
        self._put_moving_stack(saves.before)
        return _RareWay(("rare", number), ("usual", number))

    def _end(self, saves: _Saves, way: _RareWay, rare: Callable[[], None]) -> None:
        """The rare way runs `rare` in the program's state."""

        def write_rare_way() -> None:
            self.cache.label(way.out)
            self._put_moving_stack(saves.after)
            rare()
            self.cache.jump(way.back)

        self._put_moving_stack(saves.after)
        self.cache.label(way.back)
        self.defer(write_rare_way)

    def count(self, slot: int, live: int, red_zone: bool, amount: int = 1) -> None:
        """Adds to a counter. The thread must have a block."""
        register = self._cheapest_register(live)
        saves = self._saves((register,), live, red_zone)
        self._put_moving_stack(saves.before)
        self.cache.put("load_thread", register)
        self.cache.put("count" if amount == 1 else "count_several", register, value=slot, amount=amount)
        self._put_moving_stack(saves.after)

    def guard(self, tests: Sequence[Test], live: int, red_zone: bool, rare: Callable[[], None]) -> None:
        """What `rare` writes lies out of the way, and runs only if one of the tests holds."""
        cache, register = self.cache, self._cheapest_register(live)
        way = self._begin(saves := self._saves((register,), live, red_zone))
        beyond_a_word, has_block = saves.pushed - cache.target.arch.word_size, False
        for test in tests:
            if not has_block:
                cache.put("load_thread", register)
            has_block = test.unless_on_top is None
            if test.unless_on_top is not None:
                cache.put("compare_top_function", register, value=test.unless_on_top)
            if test is HAS_FRAME_TO_CLOSE and beyond_a_word > 0:
                cache.put("compare_top_frame_from_below", register, value=beyond_a_word)
                has_block = False
            else:
                cache.put(test.piece, register, value=test.slot)
            cache.jump(way.out, test.condition)
        self._end(saves, way, rare)

    def claim_block(self, live: int, red_zone: bool) -> None:
        has_red_zone = self.cache.target.has_red_zone
        claim = partial(self.call, "on_request", live, value=CONSTANTS["OP_CLAIM"], red_zone=has_red_zone)
        self.guard([HAS_NO_BLOCK], live, red_zone, claim)

    def count_direct_call(
        self, slots: FunctionSlots, live: int, without_block: Callable[[], None], timed: Callable[[], None]
    ) -> None:
        """At an entry whose caller has counted the site."""
        cache, register = self.cache, self._cheapest_register(live)
        way = self._begin(saves := self._saves((register,), live, False))
        cache.put("load_thread", register)
        cache.put("test_thread", register)
        cache.jump(no_block := ("no block", way.out), Condition.ZERO)
        cache.put("count", register, value=slots.function)
        if self.probing.frames:
            cache.put("test_slot", register, value=slots.field("site_mask"))
            cache.jump(way.out, Condition.ZERO)
        self._end(saves, way, timed)
        for write in (
            partial(cache.label, no_block),
            partial(self._put_moving_stack, saves.after),
            without_block,
        ):
            self.defer(write)

    def count_call(self, slots: FunctionSlots, live: int, rare: Callable[[], None]) -> None:
        """At any other entry: counts the call at its site, or else runs `rare`, as for a timed function."""
        cache, saves = self.cache, self._saves((AX, CX), live, False)
        way = self._begin(saves)
        cache.put("load_thread", AX)
        cache.put("test_thread", AX)
        cache.jump(way.out, Condition.ZERO)
        cache.put("hash_site", value=saves.pushed)
        cache.put("mask_site", value=slots.field("site_mask"))
        cache.put("find_site", value=slots.field("site_offset"))
        cache.put("compare_site", value=saves.pushed)
        cache.jump(way.out, Condition.NOT_ZERO)
        cache.put("count_site")
        self._end(saves, way, rare)

    def count_target(
        self, slot: int, live: int, red_zone: bool, push: Callable[[int], None], site: int
    ) -> None:
        """Before a call through a pointer. `push` is as for `call_with_word`, and pushes the target."""
        cache, saves = self.cache, self._saves((AX, CX), live, False)

        def push_other_word(_: int) -> None:
            """In place of a function's address. No tail jump leads into the middle of a call."""
            cache.put("push_word", place=cache.module_constant(site + 1))

        if red_zone:
            cache.put("skip_red_zone")
            self.spots.amid(site, RED_ZONE_BYTES)
        push(RED_ZONE_BYTES * red_zone)
        self.spots.beneath = RED_ZONE_BYTES * red_zone + cache.target.arch.word_size
        self.spots.amid(site, 0)
        rare = partial(self.call_with_word, "on_count", live, push_other_word, False, slot=slot)
        way = self._begin(saves)
        cache.put("load_thread", AX)
        for piece in ("mix_target", "hash_site"):
            cache.put(piece, value=saves.pushed)
        cache.put("mask_site", value=field(slot, "table_mask"))
        cache.put("find_site", value=field(slot, "site_offset"))
        cache.put("compare_target", value=saves.pushed)
        cache.jump(way.out, Condition.NOT_ZERO)
        cache.put("count_site")
        self._end(saves, way, rare)
        self.spots.beneath = 0
        cache.put("drop_word")
        if red_zone:
            self.spots.within(RED_ZONE_BYTES)
            cache.put("unskip_red_zone")
        self.spots.within(0)
