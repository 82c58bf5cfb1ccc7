"""Decides when too little of a run could be sampled for its times to mean anything."""

from instrumenter.sampler.samples import Batch


class Coverage:
    """An obstacle may come late, or affect one process of many. It counts once it has cost half the time."""

    def __init__(self) -> None:
        self.obstacle: str | None = None
        self._sampled_ns = self._ended_ns = 0  # of CPU time

    def add(self, batch: Batch, obstacle: str | None) -> None:
        self._sampled_ns += sum(sample.cpu_ns for sample in batch.samples)
        cpu_ns = self._ended_ns + sum(thread.cpu_ns for thread in batch.threads)
        self._ended_ns += sum(thread.cpu_ns for thread in batch.ended)
        if 2 * self._sampled_ns <= cpu_ns:
            self.obstacle = self.obstacle or obstacle
