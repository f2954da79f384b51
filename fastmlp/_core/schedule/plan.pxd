# Everything that a training step reads: settings, buffers and the division of the work.

from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from ..block.arrears cimport Arrears
from ..block.groups cimport Groups
from ..block.inputs cimport Inputs
from ..block.layout cimport Matrix
from ..block.loss cimport Loss
from ..block.passes cimport Stage
from ..block.shuffle cimport Shuffle
from ..block.simd cimport real
from ..block.update cimport Optimiser


cdef extern from *:
    enum:
        STRIP_ROWS "(PANEL < 8 ? PANEL : 8)"  # the finest cut of a panel's rows: it divides every block's

cdef enum:
    LAZY_STEPS = 1024  # the most that a row may miss: each step adds to the arrears since every earlier one

cdef enum TaskKind:
    PRODUCT  # a block of one panel, or a piece of a flat layer's row
    SCATTERED  # a block whose inputs are sparse
    RAMPS  # one number's, in every panel
    LABELS  # some of one column's, in every panel
    LAZY_LABELS


# Some weights whose gradient one thread finds and applies.
cdef struct Task:
    TaskKind kind
    int layer, row, rows, column, width
    int input  # where its first row's lies in the buffer, or the index of its number or its column of labels
    int n_biases  # that follow it in memory, with their padding
    Py_ssize_t offset, tally  # of its first weight, and of its first strip
    double work_before  # the estimated cost of all earlier tasks


# Threads by rows of the batch, times threads by columns.
cdef struct Grid:
    int row_parts, column_parts


# How the team shares one layer's passes.
cdef struct Sharing:
    Grid forward, backward
    real* transposed  # weights, which the team makes once; NULL where each thread transposes what it needs


cdef struct Tasks:
    Task* first
    Task* end


# A place in the batch. Threads take places in twos, and two fill a cache line.
cdef struct Slot:
    Py_ssize_t source_row
    double loss  # summed over this epoch's batches
    double[2] padding


cdef struct Penalties:
    const double* l1  # for each layer, and already divided by n
    const double* l2
    double alpha, weight_decay, max_norm
    bint proximal


cdef struct Noise:
    uint64_t seed
    real weights, targets, label_smoothing


cdef struct Plan:
    Inputs inputs
    const int64_t* rows  # the training rows of the source; NULL for all
    const real* targets
    const real* sample_weights  # NULL for ones
    double mean_weight
    Py_ssize_t n_rows, batch_size
    bint shuffled
    Shuffle order

    Loss loss
    Optimiser optimiser
    Penalties penalties
    Groups groups  # none without group_l1
    double* group_penalties  # of each, summed over this epoch's rows
    Noise noise

    Py_ssize_t l2_bytes
    Py_ssize_t n_layers, n_tasks, n_pools
    Stage* stages
    Task* tasks  # and one more, which holds the total work
    # Penalties, summed over this epoch's rows: one for each strip of a block, or for a whole task of another kind.
    # Their order does not depend on how the tasks are cut or listed.
    double* tallies
    Py_ssize_t n_tallies
    Tasks* pools  # each is shared evenly: a few threads have one for each wide layer, and one for the rest
    int n_threads  # that the sharings and the tasks were made for
    Sharing* sharings  # for each layer
    bint transposes_once
    Slot* slots
    # Where activations outweigh the weights, a gradient is the sum of those of some slices of the batch.
    Py_ssize_t n_slices, n_weights
    real* slice_gradients  # n_weights for each slice
    real* scratch
    Py_ssize_t scratch_size  # for each thread
    Py_ssize_t packing_size  # at the end of that

    # For lookups; see lookup_tasks.pxd.
    Matrix first_delta  # by place, which the first stage's own is not while threads take slices
    Py_ssize_t most_choices  # that a batch can make among one task's rows
    int32_t* edge_heads
    int32_t* label_heads
    Arrears* arrears  # since each tick of the clock; NULL if no task is lazy
    uint16_t* label_clocks  # up to which each row is current

    # All laid out as the weights, and NULL where not in use.
    real* weights
    real* first_moment
    real* second_moment
    real* average
    real* noisy_weights
    real* gradient  # of a sparse first layer that is not lazy; no other reaches memory
    real* total_gradient  # for L-BFGS, over all rows
    real* lost_digits  # of that sum

    Py_ssize_t steps_done, position  # in all, and within the epoch
    bint copies_are_stale
    double learning_rate, deadline
    Py_ssize_t last_step


# The step in progress, as each thread knows it.
cdef struct Step:
    Py_ssize_t index, position, batch_rows
