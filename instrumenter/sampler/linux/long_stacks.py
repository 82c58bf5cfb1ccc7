"""Joins a timer's short copy of a stack to the outer frames that a stop has found."""

from typing import NamedTuple

from instrumenter.sampler.samples import Sample


class Unfinished(NamedTuple):
    """A tick whose copy of the stack was too short."""

    sample: Sample
    last_slot: int


class LongStack(NamedTuple):
    sample: Sample
    callers: dict[int, int]  # from the place of each return address to the index of its site

    @classmethod
    def of(cls, sample: Sample, slots: tuple[int, ...]) -> "LongStack":
        return cls(sample, {slot: index for index, slot in enumerate(slots, 1) if slot})

    def complete(self, short: Unfinished) -> Sample | None:
        """None unless the copy's last frame is one of ours: the same return address in the same place."""
        whole, part, index = self.sample, short.sample, self.callers.get(short.last_slot)
        if index and whole.sites[index] == part.sites[-1] and whole.code_map is part.code_map:
            return part._replace(sites=part.sites + whole.sites[index + 1 :], root=whole.root)
        return None
