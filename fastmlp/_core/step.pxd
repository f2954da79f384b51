# The training step: which thread does what, in what order. The order of each sum is fixed,
# so any number of threads gives the same bits.

from .gradient cimport scatter_sparse_gradient
from .plan cimport Plan, Step, Task, Tasks
from .row_phase cimport row_phase, share_of_batch
from .simd cimport real
from .slices cimport slice_phase, takes_slices
from .team cimport Team, seconds_now, share_start, wait_for_team
from .weight_phase cimport cap_panel, refresh_copies, settle, weight_phase

ctypedef void (*TaskAction)(const Plan* plan, const Task* task, Py_ssize_t steps_done) noexcept nogil


cdef inline Task* first_task(Tasks pool, int rank, int size) noexcept nogil:
    cdef double work = pool.first.work_before + (pool.end.work_before - pool.first.work_before) * rank / size
    cdef Task* middle
    while pool.first < pool.end:
        middle = pool.first + (pool.end - pool.first) // 2
        if middle.work_before + middle[1].work_before < 2 * work:
            pool.first = middle + 1
        else:
            pool.end = middle
    return pool.first


cdef inline Tasks own_tasks(const Plan* plan, Py_ssize_t pool, const Team* team) noexcept nogil:
    """Threads take consecutive tasks of about equal work, and keep them from step to step."""
    if team.size == 1:
        return plan.pools[pool]
    return Tasks(first_task(plan.pools[pool], team.rank, team.size),
                 first_task(plan.pools[pool], team.rank + 1, team.size))


cdef inline void for_own_tasks(TaskAction action, const Plan* plan, Py_ssize_t steps_done, Team* team) noexcept nogil:
    cdef Py_ssize_t pool, i
    cdef Tasks tasks
    for pool in range(plan.n_pools):
        tasks = own_tasks(plan, pool, team)
        for i in range(tasks.end - tasks.first):
            action(plan, tasks.first + i, steps_done)
    wait_for_team(team)


cdef inline void take_step(Plan* plan, Step step, Team* team) noexcept nogil:
    cdef real* scratch = plan.scratch + team.rank * plan.scratch_size
    cdef Py_ssize_t pool
    if takes_slices(plan, team):
        slice_phase(plan, step, team, scratch)
    else:
        row_phase(plan, step, share_of_batch(step, team.rank, team.size), team, scratch)
    wait_for_team(team)

    # Written between two barriers, when no thread is reading it.
    if team.rank == 0 and seconds_now() >= plan.deadline:
        plan.last_step = step.index

    if plan.source.row_starts != NULL:
        scatter_sparse_gradient(plan, step, share_start(plan.source.n_columns, 16, team.rank, team.size),
                                share_start(plan.source.n_columns, 16, team.rank + 1, team.size))
        wait_for_team(team)
    for pool in range(plan.n_pools):
        weight_phase(plan, step, own_tasks(plan, pool, team), team, scratch)
    wait_for_team(team)

    if plan.penalties.max_norm != 0:
        for_own_tasks(cap_panel, plan, step.index + 1, team)
        for_own_tasks(settle, plan, step.index + 1, team)


cdef inline void take_steps(void* job, Team* team) noexcept nogil:
    """Runs up to plan.last_step, which the deadline may bring forward."""
    cdef Plan* plan = <Plan*>job
    cdef Step step = Step(plan.steps_done, plan.position, 0)
    if plan.copies_are_stale:
        for_own_tasks(refresh_copies, plan, step.index, team)
    while step.index <= plan.last_step:
        step.batch_rows = min(plan.batch_size, plan.n_rows - step.position)
        take_step(plan, step, team)
        step.index += 1
        step.position += step.batch_rows
