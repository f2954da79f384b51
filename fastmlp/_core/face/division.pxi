from .block.passes cimport Stage
from .schedule.division cimport FEW_THREADS, TaskList, list_all_tasks, most_block_rows
from .schedule.grids cimport Part, choose_grid, count_pieces, part_of, piece_at
from .schedule.plan cimport Grid, Plan, Sharing, Task, Tasks
from .schedule.slices cimport takes_slices
from .schedule.step cimport own_tasks
from .schedule.team cimport Team, share_start

from fastmlp._core.records import Piece, Schedule


cdef class Division:
    """Owns the parts of a Plan that follow the number of threads, which may change between runs."""

    cdef Py_ssize_t most_rows
    cdef int threads_with_scratch
    cdef real* transposed
    cdef list memory, task_memory

    def __init__(self):
        self.memory = []

    cdef void fit(self, Plan* plan, int n_threads) except *:
        if n_threads == plan.n_threads:
            return
        if plan.sharings == NULL:
            plan.sharings = <Sharing*>allocate(self.memory, plan.n_layers * sizeof(Sharing))
            plan.pools = <Tasks*>allocate(self.memory, (plan.n_layers + 1) * sizeof(Tasks))
        if n_threads > self.threads_with_scratch:
            plan.scratch = <real*>allocate(self.memory, n_threads * plan.scratch_size * sizeof(real))
            self.threads_with_scratch = n_threads
        plan.n_threads = 0  # until all of it is done
        self.share_passes(plan, n_threads)
        self.share_tasks(plan, n_threads)
        plan.n_threads = n_threads

    cdef void share_passes(self, Plan* plan, int n_threads) except *:
        """Where over two threads would each transpose the same weights, the team does it once."""
        cdef Team team = Team(0, n_threads, NULL, 0)
        cdef Py_ssize_t i, offset = 0, total = 0
        cdef const Stage* stage
        cdef Sharing* sharing
        for i in range(1, plan.n_layers):
            total += padded(plan.stages[i].layer.fan_in) * plan.stages[i].layer.fan_out
        plan.transposes_once = False
        for i in range(plan.n_layers):
            stage, sharing = plan.stages + i, plan.sharings + i
            sharing[0] = Sharing(Grid(n_threads, 1), Grid(n_threads, 1), NULL)
            if not takes_slices(plan, &team):
                sharing.forward = choose_grid(plan, stage, stage.layer.fan_in, stage.layer.fan_out, n_threads)
                sharing.backward = choose_grid(plan, stage, stage.layer.fan_out, stage.layer.fan_in, n_threads)
            if i > 0 and sharing.backward.row_parts > 2 and stage.prefetches and not stage.layer.is_flat:
                if self.transposed == NULL:
                    self.transposed = <real*>allocate(self.memory, total * sizeof(real))
                sharing.transposed, plan.transposes_once = self.transposed + offset, True
                offset += padded(stage.layer.fan_in) * stage.layer.fan_out

    cdef void share_tasks(self, Plan* plan, int n_threads) except *:
        """Many threads get smaller blocks, and one pool of them all."""
        cdef TaskList found = TaskList(NULL, most_block_rows(plan, n_threads), 0, 0, 0)
        if found.most_rows != self.most_rows:
            list_all_tasks(plan, &found, NULL)
            if plan.tallies == NULL:
                plan.tallies = <double*>allocate(self.memory, found.n_tallies * sizeof(double))
            owner = []
            plan.tasks = <Task*>allocate(owner, (found.count + 1) * sizeof(Task))
            plan.n_tasks, plan.n_tallies = found.count, found.n_tallies
            self.task_memory, self.most_rows = owner, found.most_rows
        found = TaskList(plan.tasks, self.most_rows, 0, 0, 0)
        list_all_tasks(plan, &found, plan.pools)
        plan.n_pools = plan.n_layers + 1
        if n_threads > FEW_THREADS:
            plan.pools[0].end, plan.n_pools = plan.tasks + plan.n_tasks, 1


cdef object piece_of(Py_ssize_t layer, Part part):
    rows = range(part.rows.first, part.rows.first + part.rows.count)
    return Piece(layer, rows, range(part.columns.first, part.columns.end))


cdef tuple describe_passes(const Plan* plan, const Team* team):
    """One thread's pieces of the forward pass, the transposition and the backward pass."""
    cdef const Stage* stage
    cdef Py_ssize_t i, index, count
    forward, transposition, backward = [], [], []
    for i in range(plan.n_layers):
        stage = plan.stages + i
        forward.append(piece_of(i, part_of(plan.sharings[i].forward, team.rank, plan.batch_size, stage.layer.fan_out)))
        if i == 0:
            continue
        backward.append(piece_of(i, part_of(plan.sharings[i].backward, team.rank, plan.batch_size, stage.layer.fan_in)))
        if plan.sharings[i].transposed != NULL:
            count = count_pieces(stage)
            for index in range(share_start(count, 1, team.rank, team.size),
                               share_start(count, 1, team.rank + 1, team.size)):
                transposition.append(piece_of(i, piece_at(stage, index)))
        elif not stage.layer.is_flat:
            transposition.append(Piece(i, backward[-1].columns, range(stage.layer.fan_out)))
    return forward, transposition, backward


cdef list describe_update(const Plan* plan, const Team* team):
    cdef Py_ssize_t pool, i
    cdef Tasks tasks
    cdef const Task* task
    cdef const Layer* layer
    pieces = []
    for pool in range(plan.n_pools):
        tasks = own_tasks(plan, pool, team)
        for i in range(tasks.end - tasks.first):
            task = tasks.first + i
            layer = &plan.stages[task.layer].layer
            rows, columns = range(task.row, task.row + task.rows), range(task.column, task.column + task.width)
            if layer.is_flat:
                rows, columns = columns[:layer.fan_in - task.column], rows
            pieces.append(Piece(task.layer, rows, columns[:layer.fan_out - columns.start]))
    return pieces


cdef object describe_step(const Plan* plan):
    """It asks the very functions that the step asks."""
    cdef Team team = Team(0, plan.n_threads, NULL, 0)
    cdef int rank
    threads = []
    for rank in range(team.size):
        team.rank = rank
        threads.append((*describe_passes(plan, &team), describe_update(plan, &team)))
    return Schedule(plan.n_slices, takes_slices(plan, &team), *map(list, zip(*threads)))
