"""Which probes a clone has where control comes into its function, and where it leaves."""

from collections.abc import Callable, Hashable
from functools import partial

from instrumenter.rewriter.analysis.instructions import CALLS, Condition, Instruction, Kind
from instrumenter.rewriter.analysis.library_calls import LibraryCall, Stub
from instrumenter.rewriter.emitting.code_cache import MAIN, TWIN
from instrumenter.rewriter.emitting.probes import (
    HAS_FRAME_TO_CLOSE,
    HAS_NO_BLOCK,
    IS_NOT_COLLECTING,
    ProbeWriter,
    Test,
    is_clear,
    lacks_frame,
)
from instrumenter.rewriter.emitting.relocation import Mover
from instrumenter.rewriter.emitting.slots import FunctionSlots
from instrumenter.rewriter.plan import THROUGH_POINTER
from instrumenter.rewriter.target import AX


class CallProbes:
    """Under throttling a timer's probe lies behind a guard, which a resting function passes in a few steps.

    A function that is not hooked only reports its calls' returns: a watched caller, which has no slots, or
    a host, which has counters for its copies.
    `outside` is what is live where control leaves the function.
    """

    def __init__(
        self, probes: ProbeWriter, mover: Mover, slots: FunctionSlots | None, outside: int, *, has_twin: bool
    ) -> None:
        """With `has_twin`, control goes on at the twin's label of the same name while the lines are timed."""
        self._probes, self._mover, self._outside = probes, mover, outside
        self._slots = slots if slots and slots.is_hooked else None
        self._counters = slots
        self._cache, self._probing, self._has_twin = probes.cache, probes.probing, has_twin
        self._spots = probes.spots

    def _timed(self, write: Callable[[], None], tests: list[Test], live: int, red_zone: bool = False) -> None:
        if self._probing.throttles:
            self._probes.guard(tests, live, red_zone, write)
        elif self._probing.frames:
            write()

    def _is_timed(self) -> list[Test]:
        return [is_clear(self._slots.field("site_mask"))] if self._slots else []

    def _has_timed_lines(self) -> list[Test]:
        return [is_clear(self._slots.field("lines_rest"))] if self._has_twin and self._slots else []

    def _go_to_twin(self, label: Hashable, live: int, red_zone: bool) -> None:
        if tests := self._has_timed_lines():
            self._probes.guard(tests, live, red_zone, partial(self._cache.jump, label, scope=TWIN))

    def _start_timer(self, address: int, live: int) -> None:
        if self._slots and self._probing.frames:
            self._probes.call("on_enter", self._outside, slot=self._slots.function)
            self._go_to_twin(("reentry", address), live, False)

    def _enter_from_anywhere(self, address: int, live: int) -> None:
        cache, slots = self._cache, self._slots

        def push_address(_: int) -> None:
            cache.put("push_word", place=cache.module_constant(address))

        def count_and_time() -> None:
            assert slots
            self._probes.call_with_word("on_count", self._outside, push_address, False, slot=slots.function)
            self._start_timer(address, live)

        cache.label(("reentry", address))
        self._spots.start(address)
        if slots and self._probing.counts_sites:
            self._probes.count_call(slots, live, count_and_time)
        elif self._counters and not slots:
            self._probes.claim_block(live, red_zone=False)
        else:
            self._start_timer(address, live)

    def _check_entry(self, address: int, before_leaving: Callable[[], None]) -> None:
        """Goes to the original entry if the program has patched it."""
        cache, patched = self._cache, ("patched", len(self._cache.data))
        cache.compare_with_jump(address, ("reentry", address))
        cache.jump(patched, Condition.NOT_ZERO)
        for write in (
            partial(cache.label, patched),
            before_leaving,
            partial(cache.jump_into_module, address),
        ):
            self._probes.defer(write)

    def _take_back_call(self) -> None:
        if self._slots and self._probing.counts_sites:
            self._probes.call("on_diverted", self._outside, slot=self._slots.function)

    def jump_directly(self, jump: Instruction, *, is_far: bool) -> None:
        """A tail call of a direct entry, which `is_far` if it may be another shard's."""
        self._spots.start(jump.address)
        self._check_entry(jump.target, lambda: None)
        self.count_site(jump)
        (self._cache.long_jump if is_far else self._cache.jump)(("checked", jump.target), scope=MAIN)

    def enter(self, address: int, live: int, *, is_direct: bool) -> None:
        """Clones call a direct entry at a label of its own, and count those calls' sites themselves."""
        cache, probes = self._cache, self._probes
        if is_direct:
            cache.label(("direct", address))
            self._spots.start(address)
            self._check_entry(address, self._take_back_call)
            cache.label(("checked", address))
        if is_direct and self._slots and self._probing.counts_sites:
            from_anywhere = partial(cache.jump, ("reentry", address))
            probes.count_direct_call(
                self._slots, live, from_anywhere, partial(self._start_timer, address, live)
            )
            cache.label(("entered", address))
            probes.defer(partial(self._enter_from_anywhere, address, live))
            probes.defer(partial(cache.jump, ("entered", address)))
        else:
            self._enter_from_anywhere(address, live)

    def count_site(self, call: Instruction) -> None:
        """Before a call or a tail jump to a direct entry."""
        if self._slots and self._probing.counts_sites:
            self._spots.start(call.address)
            self._probes.count(self._slots.site_counter(call.end, call.target), self._outside, red_zone=False)
            self._spots.behind(call.address)

    def count_library_call(self, call: LibraryCall, red_zone: bool) -> None:
        assert self._counters
        instruction, slot = call.instruction, self._counters.library_counter(call)
        self._spots.start(instruction.address)
        if call.target != THROUGH_POINTER:
            self._probes.count(slot, self._outside, red_zone)
            return
        if instruction.kind is Kind.INDIRECT_CALL:  # a fault in reading the pointer is the call's
            self._mover.note(instruction.address, 1)
        push = partial(self._mover.push_target, instruction)
        self._probes.count_target(slot, self._outside, red_zone, push, instruction.address)

    def collect_during(self, call: Instruction) -> None:
        """Turns collection on for a call or jump from a copy that --inside names, by opening a frame."""
        counters = self._counters
        if not counters or (slot := counters.inside_slot) is None or not counters.is_inside(call.address):
            return

        def open_frame() -> None:
            self._probes.call("on_return" if call.kind in CALLS else "on_continue", self._outside, slot=slot)
            if call.kind not in CALLS:
                self._probes.call("on_tail_call", self._outside, value=call.end)

        self._spots.start(call.address)
        self._probes.guard([IS_NOT_COLLECTING], self._outside, False, open_frame)

    def end_collecting(self, address: int, live: int) -> None:
        """Closes that frame, wherever control may come back from such a call."""

        def close_frame() -> None:
            self._probes.call("on_return", self._outside, value=0)
            self._probes.call("on_exit", self._outside)

        if self._counters and self._counters.inside_slot is not None:
            self._spots.start(address)
            self._probes.guard([HAS_NO_BLOCK, HAS_FRAME_TO_CLOSE], live, False, close_frame)

    def go_on_in_piece(self, label: Hashable, live: int) -> None:
        """Another piece of the running function has been called."""

        def write() -> None:
            assert self._slots
            self._probes.call("on_continue", self._outside, slot=self._slots.function)
            self._go_to_twin(label, live, False)

        if self._slots:
            self._spots.unknown()
            self._timed(write, [HAS_NO_BLOCK, *self._is_timed()], live)

    def _arrive(self, routine: str, address: int, live: int, kept: int, red_zone: bool) -> None:
        if self._slots:
            self._probes.call(routine, kept, slot=self._slots.function, red_zone=red_zone)
        else:
            self._probes.call(routine, kept, value=0, red_zone=red_zone)
        self._go_to_twin(("reentry", address), live, red_zone)

    def catch(self, address: int, live: int) -> None:
        if self._probing.frames:
            self.end_collecting(address, live)
            self._arrive("on_catch", address, live, self._outside, red_zone=False)
        else:
            self._spots.start(address)
            self._probes.claim_block(live, red_zone=False)

    def come_back(
        self, address: int, live: int, kept: int, red_zone: bool, *, follows_call: bool = False
    ) -> None:
        """From code without probes, perhaps over other frames or on another thread. Routines save `kept`.

        Samples in the probe behind a call belong to that call's line.
        """
        write = partial(self._arrive, "on_return", address, live, kept, red_zone)
        self._spots.behind(address - follows_call)
        tests = [HAS_NO_BLOCK, *self._has_timed_lines(), HAS_FRAME_TO_CLOSE]
        self._timed(write, [*tests, lacks_frame(self._slots)] if self._slots else tests, live, red_zone)
        if not self._probing.frames:
            self._probes.claim_block(live, red_zone)

    def come_back_in_order(self, address: int, live: int) -> None:
        """From a hooked callee. Timed lines need a frame, which a call that began untimed has yet to get."""
        if tests := self._has_timed_lines():
            write = partial(self._arrive, "on_return", address, live, self._outside, False)
            self._spots.behind(address - 1)
            self._probes.guard(tests, live, False, write)

    def exit(self, ret: Instruction) -> None:
        """A resting function may still have a frame: from before its rest, or that of its tail caller."""
        if self._slots and self._probing.throttles:
            write = partial(self._probes.call, "on_guarded_exit", self._outside, slot=self._slots.function)
            self._spots.start(ret.address)
            self._probes.guard([HAS_FRAME_TO_CLOSE], self._outside, False, write)
        elif self._slots and self._probing.frames:
            self._probes.call("on_exit", self._outside)

    def jump_out(self, routine: str, jump: Instruction) -> None:
        if self._slots and self._probing.frames:
            write = partial(self._probes.call, routine, self._outside, value=jump.end)
            self._spots.start(jump.address)
            self._timed(write, [HAS_FRAME_TO_CLOSE], self._outside)

    def announce_jump(self, jump: Instruction, red_zone: bool, stub: Stub | None = None) -> None:
        """Lets a hooked function that the jump leads to count the call at this site."""
        cache = self._cache

        def push(pushed: int) -> None:
            self._mover.push_target(stub.jump if stub else jump, pushed)
            if stub and stub.first_way:
                unbound, own = map(cache.module_constant, stub.first_way)
                cache.put("spill", AX)
                cache.put("load_word", AX, place=unbound)
                cache.put("replace_pushed", AX, place=own)
                cache.put("unspill", AX)

        if self._slots and self._probing.counts_sites:
            self._probes.call_with_word("on_jump", self._outside, push, red_zone, value=jump.end)
