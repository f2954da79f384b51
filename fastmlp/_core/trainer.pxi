from .division cimport add_tasks, count_slices, count_tasks, is_wide
from .layout cimport BLOCK_ROWS, Matrix
from .noise cimport FOR_SHUFFLE, dropout_at, noise_key
from .passes cimport Stage
from .plan cimport Noise, Penalties, Plan, Slot, Tally, Task, Tasks
from .shuffle cimport shuffle_of
from .simd cimport HAS_PAIRS
from .slices cimport buffer_rows
from .step cimport take_steps
from .team cimport seconds_now
from .update cimport ADAM, LBFGS

cdef enum:
    NARROWEST_PAIRED = 32  # a narrower layer loses more in conversion than bfloat16 gains
    SCRATCH_GAP = 4096  # keeps one core's prefetcher out of the next one's scratch


cdef class Trainer:
    """Trains a Network's weights in place. It owns every buffer, so that a step allocates nothing."""

    cdef Plan plan
    cdef Network network
    cdef readonly Weights gradient
    cdef int threads_with_scratch
    cdef list memory

    def __init__(self, Network network not None, data, recipe, state):
        cdef Plan* plan = &self.plan
        cdef Weights weights = network.weights
        self.network = network
        self.memory = [data, state]
        self.set_data(data, recipe.batches)
        self.set_recipe(recipe)

        plan.steps_done = state.steps
        plan.copies_are_stale = True
        plan.weights = weights.data
        plan.first_moment = data_like(state.first_moment, weights)
        plan.second_moment = data_like(state.second_moment, weights)
        plan.average = data_like(state.average, weights)
        if plan.optimiser.solver != LBFGS and (
                plan.first_moment == NULL or (plan.optimiser.solver == ADAM and plan.second_moment == NULL)):
            raise ValueError("The optimiser's state is incomplete.")
        if plan.noise.weights != 0:
            plan.noisy_weights = self.reals(weights.size)
        if plan.source.row_starts != NULL:
            plan.gradient = self.reals(layer_size(weights.layers))
        if plan.optimiser.solver == LBFGS:
            self.gradient = Weights(weights.sizes)
            plan.total_gradient, plan.lost_digits = self.gradient.data, self.reals(weights.size)

        plan.n_weights = weights.size
        plan.n_slices = 1 if plan.gradient != NULL or self.gradient is not None else count_slices(weights.layers, plan)
        if plan.n_slices > 1:
            plan.slice_gradients = self.reals(plan.n_slices * plan.n_weights)
        self.lay_out_stages(recipe.noise.dropout)
        if recipe.bfloat16 and HAS_PAIRS:
            self.lay_out_pairs()
        self.lay_out_tasks()
        plan.slots = <Slot*>allocate(self.memory, plan.batch_size * sizeof(Slot))
        plan.scratch_size = row_stride(max(
            max(network.widest_layer, <Py_ssize_t>(2 * BLOCK_ROWS + 2)) * PANEL, reading_scratch(plan.encoding),
            loss_scratch(&plan.loss))) + SCRATCH_GAP

    cdef real* reals(self, Py_ssize_t count) except NULL:
        return <real*>allocate(self.memory, count * sizeof(real))

    cdef void set_data(self, object data, object batches) except *:
        cdef Plan* plan = &self.plan
        plan.source = self.network.view(data.X)
        plan.encoding = self.network.model.encoding
        plan.loss = self.network.model.loss
        plan.n_rows = plan.source.n_rows if data.rows is None else len(data.rows)
        plan.rows = <int64_t*>address(data.rows, 8, plan.n_rows)
        plan.targets = <real*>address(data.targets, sizeof(real), plan.source.n_rows * plan.loss.n_targets)
        plan.sample_weights = <real*>address(data.relative_weights, sizeof(real), plan.source.n_rows)
        plan.mean_weight = data.mean_weight
        plan.batch_size = min(batches.size, plan.n_rows)
        plan.shuffled = batches.shuffle
        plan.order.block_rows = min(batches.block_rows or plan.n_rows, plan.n_rows)
        plan.order.window_rows = min(batches.window_rows or plan.n_rows, plan.n_rows)
        if plan.shuffled and plan.order.window_rows > 2_000_000_000:
            raise ValueError(f"Cannot shuffle {plan.n_rows:,} sparse rows: the limit is two billion.")

    cdef void set_recipe(self, object recipe) except *:
        cdef Plan* plan = &self.plan
        penalties, noise = recipe.penalties, recipe.noise
        strengths = np.array([penalties.l1, penalties.l2], DOUBLE)
        self.memory.append(strengths)
        plan.n_layers = self.network.model.n_layers
        cdef double* l1 = <double*>address(strengths, 8, 2 * plan.n_layers)
        plan.optimiser = recipe.optimiser._asdict()
        plan.penalties = Penalties(l1, l1 + plan.n_layers, penalties.alpha, penalties.weight_decay, penalties.max_norm,
                                   penalties.proximal)
        plan.noise = Noise(noise.seed, dropout_at(noise.input_dropout), noise.input_noise, noise.weight_noise,
                           noise.target_noise, noise.label_smoothing)

    cdef void lay_out_stages(self, object dropout) except *:
        """One allocation holds every layer's outputs and delta, after the batch's inputs."""
        cdef Plan* plan = &self.plan
        cdef const Model* model = &self.network.model
        cdef Py_ssize_t input_stride = row_stride(model.layers[0].fan_in + LANES), i, stride
        if plan.source.row_starts != NULL:
            input_stride = 0
        cdef Py_ssize_t row_size = input_stride
        for i in range(plan.n_layers):
            row_size += 2 * row_stride(model.layers[i].fan_out)
        cdef Py_ssize_t rows = buffer_rows(plan)
        cdef Matrix inputs = Matrix(self.reals(rows * row_size), input_stride)
        cdef real* unused = inputs.data + rows * input_stride
        cdef Stage* stage
        plan.stages = <Stage*>allocate(self.memory, plan.n_layers * sizeof(Stage))
        for i in range(plan.n_layers):
            stage = plan.stages + i
            stage.layer = model.layers[i]
            stage.weights = plan.weights if plan.noisy_weights == NULL else plan.noisy_weights
            stage.is_hidden = i < plan.n_layers - 1
            stage.prefetches = model.prefetches
            stage.is_wide = model.prefetches and inputs.stride != 0 and is_wide(&stage.layer, plan.batch_size)
            stage.activation = model.activation
            stage.dropout = dropout_at(dropout[i] if stage.is_hidden else 0)
            stride = row_stride(stage.layer.fan_out)
            stage.inputs = inputs
            stage.outputs = inputs = Matrix(unused, stride)
            stage.delta = Matrix(unused + rows * stride, stride)
            unused += 2 * rows * stride

    cdef Matrix matrix(self, Py_ssize_t rows, Py_ssize_t columns) except *:
        return Matrix(self.reals(rows * row_stride(columns)), row_stride(columns))

    cdef void lay_out_pairs(self) except *:
        cdef Plan* plan = &self.plan
        cdef real* across = self.reals(self.network.weights.size)
        cdef real* along = self.reals(self.network.weights.size)
        cdef Py_ssize_t i, widest = self.network.widest_layer
        cdef Stage* stage
        if plan.source.row_starts == NULL:
            widest = max(widest, plan.stages[0].layer.fan_in)
        cdef Matrix rows_along = self.matrix(buffer_rows(plan), ceil_div(widest, 2))
        for i in range(plan.source.row_starts != NULL, plan.n_layers):
            stage = plan.stages + i
            if min(stage.layer.fan_in, stage.layer.fan_out) >= NARROWEST_PAIRED:
                stage.pairs.weights_across = across
                stage.pairs.weights_along = along
                stage.pairs.rows_along = rows_along
                stage.pairs.inputs_across = self.matrix(ceil_div(buffer_rows(plan), 2), stage.layer.fan_in)
                stage.pairs.delta_across = self.matrix(ceil_div(buffer_rows(plan), 2), stage.layer.fan_out)

    cdef void lay_out_tasks(self) except *:
        cdef Plan* plan = &self.plan
        cdef Py_ssize_t i
        for i in range(plan.n_layers):
            plan.n_tasks += count_tasks(&plan.stages[i].layer)
        plan.tasks = <Task*>allocate(self.memory, (plan.n_tasks + 1) * sizeof(Task))
        plan.tallies = <Tally*>allocate(self.memory, plan.n_tasks * sizeof(Tally))
        plan.pools = <Tasks*>allocate(self.memory, (plan.n_layers + 1) * sizeof(Tasks))
        cdef Task* task = plan.tasks
        for i in range(plan.n_layers):
            if not plan.stages[i].is_wide:
                task = add_tasks(plan, i, task)
        plan.pools[0] = Tasks(plan.tasks, task)
        plan.n_pools = 1
        for i in range(plan.n_layers):
            if plan.stages[i].is_wide:
                plan.pools[plan.n_pools] = Tasks(task, add_tasks(plan, i, task))
                task = plan.pools[plan.n_pools].end
                plan.n_pools += 1

    @property
    def steps(self):
        return self.plan.steps_done

    @property
    def in_epoch(self):
        return self.plan.position != 0

    def run(self, Py_ssize_t epoch, double learning_rate, double seconds, int n_threads):
        """Takes steps until the epoch ends or about `seconds` have passed, and returns the rows that they took."""
        cdef Plan* plan = &self.plan
        cdef Py_ssize_t start = plan.position
        if start == 0:
            plan.order = shuffle_of(plan.n_rows, plan.order.block_rows, plan.order.window_rows,
                                    noise_key(plan.noise.seed, epoch, FOR_SHUFFLE, 0))
        if n_threads > self.threads_with_scratch:
            plan.scratch = self.reals(n_threads * plan.scratch_size)
            self.threads_with_scratch = n_threads
        plan.learning_rate = learning_rate
        plan.deadline = seconds_now() + seconds
        plan.last_step = plan.steps_done + ceil_div(plan.n_rows - start, plan.batch_size) - 1
        with nogil:
            run_team(take_steps, plan, n_threads)
        cdef Py_ssize_t rows = min((plan.last_step + 1 - plan.steps_done) * plan.batch_size, plan.n_rows - start)
        plan.copies_are_stale = False
        plan.steps_done = plan.last_step + 1
        plan.position = (start + rows) % plan.n_rows
        return rows

    def take_loss(self):
        """The objective, summed in a fixed order over the rows since the last call."""
        cdef Plan* plan = &self.plan
        cdef double total = 0
        cdef Py_ssize_t i
        for i in range(plan.batch_size):
            total += plan.slots[i].loss
            plan.slots[i].loss = 0
        for i in range(plan.n_tasks):
            total += plan.tallies[i].penalty
            plan.tallies[i].penalty = 0
        return total
