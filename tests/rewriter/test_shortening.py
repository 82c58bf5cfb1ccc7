import random

import pytest

from instrumenter.agent.layout import MODULE
from instrumenter.architecture import X86_64
from instrumenter.rewriter.analysis.instructions import decode
from instrumenter.rewriter.emitting.code_cache import CodeCache
from instrumenter.rewriter.target import Target

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("seed", range(10))
def test_jumps_reach_their_labels_and_the_module_after_shortening(seed):
    choose, cache, count = random.Random(seed), CodeCache(Target("linux", X86_64)), 400
    jumps, aligned = {}, []
    for place in range(count):
        if place % 20 == 0:
            aligned.append((place, choose.choice([16, 64]), choose.randrange(1000)))
            cache.align_code(*aligned[-1][1:])
        cache.label(place)
        jumps[place] = (
            min(max(place + choose.randint(-25, 25), 0), count - 1),
            choose.choice([None, *range(16)]),
        )
        cache.jump(*jumps[place])
        cache.jump_into_module(0x100000 + place)
        cache.data += b"\x90" * choose.randrange(4)
    cache.shorten_jumps()
    cache.finish()
    lengths = set()
    for place, (goal, condition) in jumps.items():
        start = cache.labels[place]
        jump, away, *_ = decode(bytes(cache.data[start : start + 11]), start, 8)
        assert (jump.target, away.target) == (cache.labels[goal], 0x100000 + place)
        assert condition == (None if jump.mnemonic == "jmp" else jump.condition)
        assert away.address + 1 in cache.fixups[:, 1]
        lengths.add(len(jump.code))
    assert lengths == {2, 5, 6}
    for place, boundary, like in aligned:
        assert cache.labels[place] % boundary == like % boundary
        at = cache.labels[place - 1] if place else MODULE.size
        for _ in range(2 * bool(place)):
            at = next(decode(bytes(cache.data[at : at + 6]), at, 8)).end
        while at < cache.labels[place]:  # the padding can be run through
            step = next(decode(bytes(cache.data[at : at + 9]), at, 8))
            assert step.mnemonic in ("nop", "jmp")
            at = step.target or step.end
        assert at == cache.labels[place]
