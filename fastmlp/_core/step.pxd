# The training step: which thread does what, in what order. No sum is split between threads,
# so any number of them gives the same bits.

from .passes cimport Rows
from .plan cimport Plan, Step, Task
from .row_phase cimport row_phase
from .simd cimport real
from .team cimport Team, seconds_now, share_start, wait_for_team
from .weight_phase cimport cap_panels, refresh_copies, scatter_sparse_gradient, settle, weight_phase


cdef inline Task* first_task(const Plan* plan, int rank, int size) noexcept nogil:
    """Threads take consecutive tasks of about equal work, and keep them from step to step."""
    cdef double work = plan.tasks[plan.n_tasks].work_before * rank / size
    cdef Py_ssize_t low = 0, high = plan.n_tasks, middle
    while low < high:
        middle = (low + high) // 2
        if plan.tasks[middle].work_before + plan.tasks[middle + 1].work_before < 2 * work:
            low = middle + 1
        else:
            high = middle
    return plan.tasks + low


cdef inline void take_step(Plan* plan, Step step, Team* team, Task* first, Task* end) noexcept nogil:
    cdef real* scratch = plan.scratch + team.rank * plan.scratch_size
    cdef Py_ssize_t row = share_start(step.batch_rows, 2, team.rank, team.size), i
    cdef Py_ssize_t count = share_start(step.batch_rows, 2, team.rank + 1, team.size) - row
    if count > 0:
        row_phase(plan, step, Rows(row, count, row), scratch)
    wait_for_team(team)

    # Written between the barriers, when no thread is reading it.
    if team.rank == 0 and seconds_now() >= plan.deadline:
        plan.last_step = step.index
    if plan.source.row_starts != NULL:
        scatter_sparse_gradient(plan, step, share_start(plan.source.n_columns, 16, team.rank, team.size),
                                share_start(plan.source.n_columns, 16, team.rank + 1, team.size))
        wait_for_team(team)
    weight_phase(plan, step, first, end, scratch)
    wait_for_team(team)

    if plan.penalties.max_norm != 0:
        cap_panels(plan, first, end)
        wait_for_team(team)
        for i in range(end - first):
            settle(plan, first + i, step)
        wait_for_team(team)


cdef inline void take_steps(void* job, Team* team) noexcept nogil:
    """Runs up to plan.last_step, which the deadline may bring forward."""
    cdef Plan* plan = <Plan*>job
    cdef Task* first = first_task(plan, team.rank, team.size)
    cdef Task* end = first_task(plan, team.rank + 1, team.size)
    cdef Step step = Step(plan.steps_done, plan.position, 0)
    cdef Py_ssize_t i
    if plan.copies_are_stale:
        for i in range(end - first):
            refresh_copies(plan, first + i, step.index)
        wait_for_team(team)
    while step.index <= plan.last_step:
        step.batch_rows = min(plan.batch_size, plan.n_rows - step.position)
        take_step(plan, step, team, first, end)
        step.index += 1
        step.position += step.batch_rows
