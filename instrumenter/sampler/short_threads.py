"""Keeps a profile small when a program makes threads by the hundred thousand."""

from dataclasses import dataclass

from instrumenter.sampler.samples import Batch, SampledThread

MOST_SEPARATE_THREADS = 2000
# The age at which a later thread gets a row. It doubles whenever so many more have got one.
_FIRST_AGE_NS, _ROWS_AT_AN_AGE = 50_000_000, 25


@dataclass(eq=False)
class Crowd(SampledThread):
    """Many threads as one. It has no ids, and no wall time."""

    size: int = 0


def crowd_name(size: int) -> str:
    return f"[{size:,} short-lived thread{'s' * (size != 1)}]"


def least_age_ns(later_rows: int) -> int:
    """For a row of its own, once so many have got one after the first threads."""
    return _FIRST_AGE_NS << later_rows // _ROWS_AT_AN_AGE


class ShortThreads:
    """After the first threads, each shares a row until it has lived longer than most do."""

    def __init__(self) -> None:
        self._crowd = Crowd(0, 0, "")
        self._separate = 0
        self._live: set[SampledThread] = set()  # those that have a row

    def _gets_row(self, thread: SampledThread) -> bool:
        beyond = self._separate - MOST_SEPARATE_THREADS
        return beyond < 0 or thread.wall_ns >= least_age_ns(beyond)

    def merge(self, batch: Batch) -> Batch:
        crowd, ended = self._crowd, set(batch.ended)
        merged = set()
        for thread in batch.threads:
            if thread in self._live:
                continue
            if self._gets_row(thread):
                self._live.add(thread)
                self._separate += 1
            else:
                merged.add(thread)
                thread.began_in_crowd = True
        self._live -= ended
        if not merged:
            return batch
        crowd.size += len(merged & ended)
        crowd.cpu_ns += sum(thread.cpu_ns for thread in merged & ended)
        crowd.name = crowd_name(crowd.size)
        return Batch(
            [each._replace(thread=crowd) if each.thread in merged else each for each in batch.samples],
            [*(thread for thread in batch.threads if thread not in merged), crowd],
            [thread for thread in batch.ended if thread not in merged],
            batch.notices,
        )
