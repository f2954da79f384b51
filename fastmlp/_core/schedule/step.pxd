# The training step: which thread does what, in what order. The order of each sum is fixed,
# so any number of threads gives the same bits.

from ..block.groups cimport begin_step, shrink_group
from ..block.layout cimport Rows
from ..block.simd cimport PANEL, real
from ..block.update cimport Rule
from .applying cimport block_of, cap_panel, refresh_copies, rule_for_biases, settle
from .gradient cimport scatter_sparse_gradient
from .grids cimport share_of_rows
from .lookup_tasks cimport catch_up_all, catch_up_chosen, lazy_clock, record_step, rule_for_arrears
from .plan cimport LAZY_LABELS, LAZY_STEPS, RAMPS, Plan, Step, Task, Tasks
from .row_phase cimport read_batch, row_phase, transpose_share
from .slices cimport keep_first_delta, slice_phase, takes_slices
from .team cimport Team, seconds_now, share_start, wait_for_team
from .weight_phase cimport weight_phase

ctypedef void (*BlockAction)(const Plan* plan, const Task* block, Py_ssize_t steps_done) noexcept nogil

cdef enum Lagging:
    CHOSEN_ROWS
    ALL_ROWS
    ALL_ROWS_AND_CLOCK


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
    if team.size == 1 or plan.pools[pool].first == plan.pools[pool].end:
        return plan.pools[pool]
    return Tasks(first_task(plan.pools[pool], team.rank, team.size),
                 first_task(plan.pools[pool], team.rank + 1, team.size))


cdef inline void for_own_blocks(BlockAction action, const Plan* plan, Py_ssize_t steps_done, Team* team) noexcept nogil:
    cdef Py_ssize_t pool, i, column
    cdef Tasks tasks
    cdef Task* task
    cdef Task block
    for pool in range(plan.n_pools):
        tasks = own_tasks(plan, pool, team)
        for i in range(tasks.end - tasks.first):
            task = tasks.first + i
            if task.kind < RAMPS:
                action(plan, task, steps_done)
                continue
            for column from 0 <= column < task.width by PANEL:
                block = block_of(plan, task, task.row, task.rows, column)
                action(plan, &block, steps_done)
    wait_for_team(team)


cdef inline void catch_up_labels(const Plan* plan, Step step, Lagging which, Team* team, real* scratch) noexcept nogil:
    """The chosen rows catch up to the start of `step`, and all rows to its end."""
    cdef Tasks tasks = own_tasks(plan, 0, team)
    cdef Rule rule = rule_for_arrears(plan)
    cdef Py_ssize_t i, end = lazy_clock(plan, step.position) + 1
    cdef const Task* task
    for i in range(tasks.end - tasks.first):
        task = tasks.first + i
        if task.kind == LAZY_LABELS and which == CHOSEN_ROWS:
            plan.tallies[task.tally] += catch_up_chosen(plan, step, task, &rule, scratch)
        elif task.kind == LAZY_LABELS:
            plan.tallies[task.tally] += catch_up_all(plan, task, &rule, end, which == ALL_ROWS_AND_CLOCK)
    wait_for_team(team)


cdef inline void catch_up_in_mid_epoch(void* job, Team* team) noexcept nogil:
    cdef Plan* plan = <Plan*>job
    if lazy_clock(plan, plan.position) != 0:
        catch_up_labels(plan, Step(plan.steps_done - 1, plan.position - plan.batch_size, plan.batch_size), ALL_ROWS,
                        team, NULL)


cdef inline void for_own_groups(const Plan* plan, Step step, bint shrinks, const Team* team) noexcept nogil:
    """Shrinks them, or records their penalty."""
    cdef Rule rule = rule_for_biases(plan, step)
    cdef Py_ssize_t group, count = plan.groups.count
    for group in range(share_start(count, 1, team.rank, team.size), share_start(count, 1, team.rank + 1, team.size)):
        if shrinks:
            shrink_group(&plan.groups, group, &rule, <double>step.batch_rows / plan.n_rows)
        else:
            plan.group_penalties[group] += step.batch_rows * begin_step(&plan.groups, group, step.position == 0)


cdef inline void constrain(const Plan* plan, Step step, Team* team) noexcept nogil:
    """What spans many blocks, and so waits until all of them have been updated."""
    if plan.groups.count:
        for_own_groups(plan, step, True, team)
        wait_for_team(team)
    if plan.penalties.max_norm != 0:
        for_own_blocks(cap_panel, plan, step.index + 1, team)
    if plan.groups.count or plan.penalties.max_norm != 0:
        for_own_blocks(settle, plan, step.index + 1, team)


cdef inline void take_step(Plan* plan, Step step, Team* team) noexcept nogil:
    cdef real* scratch = plan.scratch + team.rank * plan.scratch_size
    cdef Rows rows = share_of_rows(step.batch_rows, team.rank, team.size)
    cdef Py_ssize_t pool, n_columns = plan.inputs.source.n_columns
    cdef bint is_lazy = plan.arrears != NULL
    if plan.groups.count:
        for_own_groups(plan, step, False, team)
    if plan.transposes_once:
        transpose_share(plan, team)
        wait_for_team(team)
    if takes_slices(plan, team):
        slice_phase(plan, step, team, scratch)
    else:
        read_batch(plan, step, rows, scratch)
        if is_lazy:
            wait_for_team(team)
            catch_up_labels(plan, step, CHOSEN_ROWS, team, scratch)
        row_phase(plan, step, rows, team, scratch)
        keep_first_delta(plan, rows)
    wait_for_team(team)

    # Written between two barriers, when no thread is reading them.
    if team.rank == 0 and seconds_now() >= plan.deadline:
        plan.last_step = step.index
    if team.rank == 0 and is_lazy:
        record_step(plan, step)

    if plan.gradient != NULL:
        scatter_sparse_gradient(plan, step, share_start(n_columns, 16, team.rank, team.size),
                                share_start(n_columns, 16, team.rank + 1, team.size))
        wait_for_team(team)
    for pool in range(plan.n_pools):
        weight_phase(plan, step, own_tasks(plan, pool, team), team, scratch)
    wait_for_team(team)

    constrain(plan, step, team)
    if is_lazy and (step.position + step.batch_rows == plan.n_rows
                    or lazy_clock(plan, step.position) == LAZY_STEPS - 1):
        catch_up_labels(plan, step, ALL_ROWS_AND_CLOCK, team, scratch)


cdef inline void take_steps(void* job, Team* team) noexcept nogil:
    """Runs up to plan.last_step, which the deadline may bring forward."""
    cdef Plan* plan = <Plan*>job
    cdef Step step = Step(plan.steps_done, plan.position, 0)
    if plan.copies_are_stale:
        for_own_blocks(refresh_copies, plan, step.index, team)
    while step.index <= plan.last_step:
        step.batch_rows = min(plan.batch_size, plan.n_rows - step.position)
        take_step(plan, step, team)
        step.index += 1
        step.position += step.batch_rows
