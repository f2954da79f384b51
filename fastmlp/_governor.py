"""Chooses the number of threads from measured speed.

More threads are slower when cores are busy or share no cache, and both can change in mid-fit.
Any count gives the same bits, so the governor runs the fastest that it knows, and now and then tries another.
"""

import math

SHORTEST_WINDOW = 1e-3  # seconds of work that make one measurement
LONGEST_RUN = 0.05  # seconds between returns to Python, which is when Ctrl-C is seen
MEMORY = 0.05  # seconds over which speed is averaged
FIRST_WAIT, LONGEST_WAIT = 20, 300  # before a count that lost is tried again, in units of the time that it wasted


class Governor:
    def __init__(self, limit: int, start_on_one: bool) -> None:
        """Starting on one thread measures the speed to beat. Only long steps should skip that."""
        # Powers of two share a batch's slices evenly.
        counts = sorted({limit, *(2**power for power in range(limit.bit_length()))}, reverse=True)
        self.limit = limit
        self.threads = 1 if start_on_one else limit
        self._speeds: dict[int, float] = {}
        self._waits = dict.fromkeys(counts, FIRST_WAIT)
        self._due = dict.fromkeys(counts, 0.0)  # when each count may next be tried
        self._now = self._tenure = self._rows = self._seconds = 0.0

    @property
    def run_seconds(self) -> float:
        """How long to run before the next report. Runs are short while a count is new."""
        return LONGEST_RUN if self.limit == 1 else min(max(self._tenure, SHORTEST_WINDOW / 4), LONGEST_RUN)

    def report(self, rows: int, seconds: float) -> None:
        if self.limit == 1:
            return
        if self._now == 0 and self.threads > 1:
            self._due = dict.fromkeys(self._due, LONGEST_WAIT * seconds)
        is_warming_up = self._tenure == 0 and seconds < 2 * SHORTEST_WINDOW  # threads wake, and caches fill
        self._now += seconds
        self._tenure += seconds
        if is_warming_up:
            return
        kept = math.exp(-seconds / MEMORY)
        self._rows = self._rows * kept + rows
        self._seconds = self._seconds * kept + seconds
        if self._seconds >= SHORTEST_WINDOW:
            self._choose(self._rows / self._seconds)

    def _choose(self, speed: float) -> None:
        current = self.threads
        self._speeds[current] = speed
        choice = max(self._speeds, key=self._speeds.__getitem__)
        if choice != current:
            wasted = min(self._seconds, 10 * SHORTEST_WINDOW if self._tenure > MEMORY else math.inf)
            wasted *= max(1 - speed / self._speeds[choice], 0.2)
            self._due[current] = self._now + self._waits[current] * wasted
            self._waits[current] = min(4 * self._waits[current], LONGEST_WAIT)
        else:
            if self._tenure > MEMORY:
                self._waits[current] = FIRST_WAIT
            choice = next((count for count, due in self._due.items() if count != current and due <= self._now), current)
            if current == 1 and choice > 1 and len(self._speeds) == 1:
                self._due[1] = self._now + LONGEST_WAIT * self._seconds
        if choice != current:
            self.threads = choice
            self._tenure = self._rows = self._seconds = 0.0
