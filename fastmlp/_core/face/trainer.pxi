from libc.stdint cimport uint16_t

from .block.arrears cimport Arrears
from .block.groups cimport Groups
from .block.inputs cimport has_lookups, is_sparse
from .block.layout cimport BLOCK_ROWS
from .block.noise cimport FOR_SHUFFLE, noise_key
from .block.passes cimport Pairs
from .block.shuffle cimport shuffle_of
from .block.simd cimport BAND, HAS_PAIRS, SHORT_BAND
from .block.update cimport ADAM, LBFGS
from .schedule.chains cimport chains_scratch
from .schedule.division cimport (
    TALLEST_BLOCK, count_slices, is_banded, is_lazy, is_wide, outnumber_a_batch, rows_of_group,
)
from .schedule.factors cimport packing_size
from .schedule.plan cimport LAZY_STEPS, Noise, Penalties, Slot
from .schedule.slices cimport buffer_rows
from .schedule.step cimport catch_up_in_mid_epoch, take_steps
from .schedule.team cimport seconds_now

from fastmlp._core.records import bfloat16_layers

cdef enum:
    MOST_PACKED_BYTES = 4 << 20  # for each thread
    SCRATCH_GAP = 4096  # keeps one core's prefetcher out of the next one's scratch


cdef class Trainer:
    """Trains a Network's weights in place. It owns every buffer, so that a step allocates nothing."""

    cdef Plan plan
    cdef Network network
    cdef readonly Weights gradient
    cdef Weights average
    cdef uint64_t known_version  # of the weights; L-BFGS changes them between runs
    cdef Division division
    cdef list memory

    def __init__(self, Network network not None, data, recipe, state):
        cdef Plan* plan = &self.plan
        cdef Weights weights = network.weights
        cdef Py_ssize_t i
        self.network = network
        self.memory = [data, state]
        self.division = Division()
        self.set_data(data, recipe.batches, recipe.noise)
        self.set_recipe(recipe)

        plan.l2_bytes = tuning.l2_bytes
        plan.steps_done = state.steps
        self.known_version = weights.version - 1
        plan.weights = weights.data
        plan.first_moment = data_like(state.first_moment, weights)
        plan.second_moment = data_like(state.second_moment, weights)
        self.average = state.average
        plan.average = data_like(self.average, weights)
        if plan.optimiser.solver != LBFGS and (
                plan.first_moment == NULL or (plan.optimiser.solver == ADAM and plan.second_moment == NULL)):
            raise ValueError("The optimiser's state is incomplete.")
        if plan.noise.weights != 0:
            plan.noisy_weights = self.reals(weights.size)
        if plan.optimiser.solver == LBFGS:
            self.gradient = Weights(weights.sizes)
            plan.total_gradient, plan.lost_digits = self.gradient.data, self.reals(weights.size)

        if recipe.penalties.group_l1:
            self.lay_out_groups(recipe.penalties)

        plan.n_weights = weights.size
        cdef Py_ssize_t lookup_scratch = self.lay_out_lookups(data)
        if is_sparse(&plan.inputs) and plan.arrears == NULL:
            plan.gradient = self.reals(layer_size(weights.layers))
        plan.n_slices = 1
        if plan.gradient == NULL and plan.total_gradient == NULL and plan.arrears == NULL:
            plan.n_slices = count_slices(weights.layers, plan)
        if plan.n_slices > 1:
            plan.slice_gradients = self.reals(plan.n_slices * plan.n_weights)
        self.lay_out_stages(recipe.noise.dropout)
        paired = bfloat16_layers(weights.sizes, network.encoding, data.X) if recipe.bfloat16 and HAS_PAIRS else []
        if paired:
            self.lay_out_pairs(paired)
        for i in range(plan.n_layers):
            plan.stages[i].is_banded = is_banded(plan.stages + i)
            plan.stages[i].group_rows = rows_of_group(plan, plan.stages + i)
            plan.packing_size = max(plan.packing_size, packing_size(plan.stages + i, plan.batch_size))
        plan.packing_size = row_stride(min(plan.packing_size, <Py_ssize_t>(MOST_PACKED_BYTES // sizeof(real))))
        plan.slots = <Slot*>allocate(self.memory, plan.batch_size * sizeof(Slot))
        plan.scratch_size = SCRATCH_GAP + plan.packing_size + row_stride(max(
            max(network.widest_layer * BAND, 2 * (TALLEST_BLOCK + 1) * SHORT_BAND), lookup_scratch,
            reading_scratch(plan.inputs.encoding), loss_scratch(&plan.loss)))

    cdef real* reals(self, Py_ssize_t count) except NULL:
        return <real*>allocate(self.memory, count * sizeof(real))

    cdef void set_data(self, object data, object batches, object noise) except *:
        cdef Plan* plan = &self.plan
        cdef Source source = self.network.view(data.X)
        plan.inputs = inputs_of(source, self.network.model.encoding, self.network.model.layers.fan_in,
                                noise.input_noise, dropout_at(noise.input_dropout))
        plan.loss = self.network.model.loss
        plan.n_rows = source.n_rows if data.rows is None else len(data.rows)
        plan.rows = <int64_t*>address(data.rows, 8, plan.n_rows)
        plan.targets = <real*>address(data.targets, sizeof(real), source.n_rows * plan.loss.n_targets)
        plan.sample_weights = <real*>address(data.relative_weights, sizeof(real), source.n_rows)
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
        plan.noise = Noise(noise.seed, noise.weight_noise, noise.target_noise, noise.label_smoothing)

    cdef void lay_out_groups(self, object penalties) except *:
        cdef Plan* plan = &self.plan
        cdef const Layer* layer = self.network.model.layers
        if plan.optimiser.solver == LBFGS:
            raise ValueError("L-BFGS cannot apply group_l1.")
        first_runs, runs = penalties.group_runs(layer.fan_in)
        plan.groups = Groups(len(first_runs) - 1, <int64_t*>copy_of(self.memory, first_runs, INDEX),
                             <int64_t*>copy_of(self.memory, runs.ravel(), INDEX), layer, penalties.group_l1,
                             plan.weights, plan.second_moment, self.reals(layer_size(layer)),
                             self.reals(layer_size(layer)), NULL)
        plan.groups.norms = <double*>allocate(self.memory, plan.groups.count * sizeof(double))
        plan.group_penalties = <double*>allocate(self.memory, plan.groups.count * sizeof(double))

    cdef Py_ssize_t lay_out_lookups(self, object data) except -1:
        """Returns the scratch that their tasks need."""
        cdef Plan* plan = &self.plan
        cdef Inputs* inputs = &plan.inputs
        cdef const Layer* layer = self.network.model.layers
        cdef Py_ssize_t i, most_rows = BLOCK_ROWS
        cdef bint has_lazy_rows = False
        if has_lookups(inputs):
            inputs.lookups = <char*>allocate(self.memory, plan.batch_size * lookup_bytes(inputs))
        plan.most_choices = 2 * plan.batch_size
        if is_sparse(inputs) and inputs.encoding != NULL:  # without preprocessing, the update is the textbook's
            lengths = np.sort(np.diff(data.X.row_starts)[slice(None) if data.rows is None else data.rows])
            plan.most_choices = lengths[len(lengths) - plan.batch_size:].sum()
            has_lazy_rows = outnumber_a_batch(plan, layer.fan_in, lengths.mean() * plan.batch_size)
        if inputs.n_entries == 0 and not has_lazy_rows:
            return 0
        if plan.most_choices >= 2**31:
            raise ValueError(f"A batch of {plan.batch_size:,} rows is too large: the limit is two billion lookups.")
        inputs.running_sums = self.matrix(n_edges(inputs), layer.fan_out)
        plan.edge_heads = <int32_t*>allocate(self.memory, (n_edges(inputs) + layer.fan_in) * sizeof(int32_t))
        plan.label_heads = plan.edge_heads + n_edges(inputs)
        for i in range(inputs.n_labelled):
            has_lazy_rows |= is_lazy(plan, i)
        if has_lazy_rows:
            plan.arrears = <Arrears*>allocate(self.memory, LAZY_STEPS * sizeof(Arrears))
            plan.label_clocks = <uint16_t*>allocate(self.memory, layer.fan_in * sizeof(uint16_t))
        for i in range(inputs.n_ramped):
            most_rows = max(most_rows, inputs.encoding.ramps.starts[i + 1] - inputs.encoding.ramps.starts[i] + 1)
        return chains_scratch(plan) + most_rows * padded(layer.fan_out)

    cdef void lay_out_stages(self, object dropout) except *:
        """One allocation holds every layer's outputs and delta, after the batch's inputs."""
        cdef Plan* plan = &self.plan
        cdef const Model* model = &self.network.model
        cdef Py_ssize_t input_stride = row_stride(buffer_width(&plan.inputs)), i, stride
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
            stage.lookups = &plan.inputs if i == 0 and has_lookups(&plan.inputs) else NULL
            stage.is_wide = model.prefetches and stage.lookups == NULL and is_wide(
                &stage.layer, plan.batch_size, plan.l2_bytes)
            stage.densest_skipped = model.densest_skipped
            stage.activation = model.activation
            stage.dropout = dropout_at(dropout[i] if stage.is_hidden else 0)
            stride = row_stride(stage.layer.fan_out)
            stage.inputs = inputs
            stage.outputs = inputs = Matrix(unused, stride)
            stage.delta = Matrix(unused + rows * stride, stride)
            unused += 2 * rows * stride
        if plan.label_heads != NULL:
            plan.first_delta = plan.stages.delta
            if plan.n_slices > 1:
                plan.first_delta = self.matrix(plan.batch_size, model.layers.fan_out)

    cdef Matrix matrix(self, Py_ssize_t rows, Py_ssize_t columns) except *:
        return Matrix(self.reals(rows * row_stride(columns)), row_stride(columns))

    cdef void lay_out_pairs(self, list layers) except *:
        cdef Plan* plan = &self.plan
        cdef Py_ssize_t i, rows = buffer_rows(plan)
        cdef real* across = self.reals(plan.n_weights)
        cdef real* along = self.reals(plan.n_weights)
        cdef Matrix rows_along = self.matrix(rows, ceil_div(max(self.network.weights.sizes[layers[0]:]), 2))
        cdef Stage* stage
        for i in layers:
            stage = plan.stages + i
            stage.pairs = Pairs(across, along, self.matrix(ceil_div(rows, 2), stage.layer.fan_in),
                                self.matrix(ceil_div(rows, 2), stage.layer.fan_out), rows_along)

    @property
    def steps(self):
        return self.plan.steps_done

    @property
    def in_epoch(self):
        return self.plan.position != 0

    def describe(self, int n_threads):
        """The Schedule of a step on this many threads."""
        self.division.fit(&self.plan, n_threads)
        return describe_step(&self.plan)

    def run(self, Py_ssize_t epoch, double learning_rate, double seconds, int n_threads):
        """Takes steps until the epoch ends or about `seconds` have passed, and returns the rows that they took."""
        cdef Plan* plan = &self.plan
        cdef Py_ssize_t start = plan.position
        if start == 0:
            plan.order = shuffle_of(plan.n_rows, plan.order.block_rows, plan.order.window_rows,
                                    noise_key(plan.noise.seed, epoch, FOR_SHUFFLE, 0))
        self.division.fit(plan, n_threads)
        plan.copies_are_stale = self.network.weights.version != self.known_version
        plan.learning_rate = learning_rate
        plan.deadline = seconds_now() + seconds
        plan.last_step = plan.steps_done + ceil_div(plan.n_rows - start, plan.batch_size) - 1
        with nogil:
            run_team(take_steps, plan, n_threads)
        cdef Py_ssize_t rows = min((plan.last_step + 1 - plan.steps_done) * plan.batch_size, plan.n_rows - start)
        self.note_change()
        self.known_version = self.network.weights.version
        plan.steps_done = plan.last_step + 1
        plan.position = (start + rows) % plan.n_rows
        return rows

    cdef void note_change(self) noexcept:
        self.network.weights.version += 1
        if self.average is not None:
            self.average.version += 1

    def take_loss(self):
        """The objective, summed in a fixed order over the rows since the last call.

        In mid-epoch, call it before reading the weights: it catches up those that the last steps left out.
        """
        cdef Plan* plan = &self.plan
        cdef double total = 0
        cdef Py_ssize_t i
        if plan.arrears != NULL and plan.position != 0:
            with nogil:
                run_team(catch_up_in_mid_epoch, plan, 1)
            self.note_change()
        for i in range(plan.batch_size):
            total += plan.slots[i].loss
            plan.slots[i].loss = 0
        for i in range(plan.n_tallies):
            total += plan.tallies[i]
            plan.tallies[i] = 0
        for i in range(plan.groups.count):
            total += plan.group_penalties[i]
            plan.group_penalties[i] = 0
        return total
