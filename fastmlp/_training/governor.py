"""Chooses the number of threads from measured speed.

More threads are slower when cores are busy or share no cache, and both can change in mid-fit.
Any count gives the same bits, so the governor is free to try a neighbouring count now and then.
"""

import math

SHORTEST_WINDOW = 1e-3  # seconds of work that make one measurement
LONGEST_RUN = 0.05  # seconds between returns to Python, which is when Ctrl-C is seen
MEMORY = 0.1  # seconds over which speed is averaged
TRIAL_BUDGET = 0.005  # the share of the time that failed trials may waste
FIRST_TRIAL = 2e-3  # seconds before a job that starts on one thread tries more


class Governor:
    def __init__(self, limit: int, start_on_one: bool) -> None:
        self._counts = sorted({math.ceil(limit / 2**halvings) for halvings in range(limit.bit_length() + 1)})
        self._level = 0 if start_on_one else len(self._counts) - 1
        self._direction = 1
        self._rival: tuple[int, float] | None = None  # the level that we came from, and its speed
        self._next_trial = FIRST_TRIAL if start_on_one else None
        self._begin_tenure()

    @property
    def threads(self) -> int:
        return self._counts[self._level]

    @property
    def run_seconds(self) -> float:
        """How long to run before the next report. Runs are short while a count is new."""
        if len(self._counts) == 1:
            return LONGEST_RUN
        return min(max(self._tenure, SHORTEST_WINDOW / 4), LONGEST_RUN)

    def report(self, rows: int, seconds: float, steps: int) -> None:
        if len(self._counts) == 1:
            return
        if self._next_trial is None:
            self._next_trial = seconds / steps / TRIAL_BUDGET
        is_warming_up = self._tenure == 0 and seconds < SHORTEST_WINDOW  # threads wake, and caches fill
        self._tenure += seconds
        if is_warming_up:
            return
        kept = math.exp(-seconds / MEMORY)
        self._rows = self._rows * kept + rows
        self._seconds = self._seconds * kept + seconds
        if self._seconds < SHORTEST_WINDOW:
            return

        speed = self._rows / self._seconds
        if self._rival is not None and speed < self._rival[1]:
            level, rival_speed = self._rival
            wasted = self._seconds * (1 - speed / rival_speed)
            self._direction = -self._direction
            self._move(level, None, min(max(wasted / TRIAL_BUDGET, LONGEST_RUN), 100 * self._seconds))
        elif self._tenure >= self._next_trial:
            if not 0 <= self._level + self._direction < len(self._counts):
                self._direction = -self._direction
            wait = max(seconds / steps, SHORTEST_WINDOW) / TRIAL_BUDGET
            self._move(self._level + self._direction, (self._level, speed), wait)

    def _move(self, level: int, rival: tuple[int, float] | None, next_trial: float) -> None:
        self._level, self._rival, self._next_trial = level, rival, next_trial
        self._begin_tenure()

    def _begin_tenure(self) -> None:
        self._tenure = self._rows = self._seconds = 0.0
