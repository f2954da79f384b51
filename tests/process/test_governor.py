"""The governor on simulated machines, so that no real timing is involved."""

import math

import pytest

from fastmlp._governor import Governor


def steps_taken(limit, step_seconds, start_on_one, duration=4.0):
    """``step_seconds(threads, now)`` is the machine."""
    governor, now, total = Governor(limit, start_on_one), 0.0, 0
    while now < duration:
        seconds = step_seconds(governor.threads, now)
        steps = math.ceil(governor.run_seconds / seconds)
        governor.report(steps, steps * seconds)
        now, total = now + steps * seconds, total + steps
    return total * duration / now


MACHINES = {
    "idle": lambda threads, now: 1e-4 / threads,
    "far cores": lambda threads, now: 1e-5 * (1 + 0.4 * (threads > 1)),
    "oversubscribed": lambda threads, now: 1e-4 if threads == 1 else 4e-3,
    "best at four": lambda threads, now: 1e-4 * (1 / threads + threads / 16),
    "gets busy": lambda threads, now: 1e-4 / threads if now < 2 or threads == 1 else 4e-3,
    "gets free": lambda threads, now: 1e-4 / threads if now > 1 or threads == 1 else 4e-4,
}


@pytest.mark.parametrize("limit", [2, 3, 16])
@pytest.mark.parametrize("machine", MACHINES)
def test_it_comes_close_to_the_best_choice_at_every_moment(machine, limit):
    seconds = MACHINES[machine]
    ideal = sum(0.01 / min(seconds(threads, tick / 100) for threads in range(1, limit + 1)) for tick in range(400))
    assert steps_taken(limit, seconds, start_on_one=True) > ideal / 1.3


def test_long_steps_start_on_every_thread_and_still_find_a_better_count():
    assert steps_taken(4, lambda threads, now: 0.04 / threads, start_on_one=False, duration=2.0) == pytest.approx(200)
    assert steps_taken(4, lambda threads, now: 0.01 * threads, start_on_one=False, duration=100.0) > 10_000 / 1.3
