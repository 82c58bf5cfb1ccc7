"""Keeps a profile small when a program makes threads by the hundred thousand."""

from dataclasses import dataclass

from instrumenter.sampler.samples import Batch, SampledThread

MOST_SEPARATE_THREADS = 2000


@dataclass(eq=False)
class Crowd(SampledThread):
    """Many threads as one. It has no ids, and no wall time."""

    size: int = 0


class ShortThreads:
    """After the first threads, those that begin and end within one batch share a row."""

    def __init__(self) -> None:
        self._crowd = Crowd(0, 0, "")
        self._separate = 0
        self._live: set[SampledThread] = set()  # those that have a row

    def merge(self, batch: Batch) -> Batch:
        crowd, ended = self._crowd, set(batch.ended)
        merged = set()
        for thread in batch.threads:
            if thread in self._live:
                continue
            if thread in ended and self._separate >= MOST_SEPARATE_THREADS:
                merged.add(thread)
            else:
                self._live.add(thread)
                self._separate += 1
        self._live -= ended
        if not merged:
            return batch
        crowd.size += len(merged)
        crowd.cpu_ns += sum(thread.cpu_ns for thread in merged)
        crowd.name = f"[{crowd.size:,} short-lived threads]"
        return Batch(
            [each._replace(thread=crowd) if each.thread in merged else each for each in batch.samples],
            [*(thread for thread in batch.threads if thread not in merged), crowd],
            [thread for thread in batch.ended if thread not in merged],
            batch.notices,
        )
