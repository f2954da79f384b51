from libc.string cimport memcpy, memset

from .block.layout cimport Layer, layer_size, padded, weight_offset
from .block.simd cimport PANEL


cdef class Weights:
    """A value for each weight and bias of a network, packed for the tile. They start as zeros."""

    cdef readonly tuple sizes
    cdef Layer* layers
    cdef Py_ssize_t n_layers, size
    cdef real* data
    cdef uint64_t version  # changes whenever the values may have
    cdef list memory

    def __init__(self, sizes):
        cdef Py_ssize_t i
        self.sizes = tuple(sizes)
        self.n_layers = len(sizes) - 1
        self.memory = []
        self.layers = <Layer*>allocate(self.memory, self.n_layers * sizeof(Layer))
        for i in range(self.n_layers):
            self.layers[i] = Layer(sizes[i], sizes[i + 1], self.size, 0 < i == self.n_layers - 1 and sizes[i + 1] == 1)
            self.size += layer_size(self.layers + i)
        self.data = <real*>allocate(self.memory, self.size * sizeof(real))

    cdef void exchange(self, list arrays, bint outwards) except *:
        """Copies to or from plain arrays: each layer's weights, then each layer's biases."""
        cdef const Layer* layer
        cdef real* coefs
        cdef real* intercepts
        cdef real* plain
        cdef real* packed
        cdef Py_ssize_t i, row, column, size
        for i in range(self.n_layers):
            layer = self.layers + i
            coefs = <real*>address(arrays[i], sizeof(real), layer.fan_in * layer.fan_out)
            intercepts = <real*>address(arrays[self.n_layers + i], sizeof(real), layer.fan_out)
            for row in range(layer.fan_in + 1):
                plain = coefs + row * layer.fan_out if row < layer.fan_in else intercepts
                for column from 0 <= column < layer.fan_out by PANEL:
                    packed = self.data + weight_offset(layer, row, column)
                    size = min(<Py_ssize_t>PANEL, layer.fan_out - column) * sizeof(real)
                    if outwards:
                        memcpy(plain + column, packed, size)
                    else:
                        memcpy(packed, plain + column, size)

    def assign(self, arrays):
        self.exchange([np.ascontiguousarray(array, REAL) for array in arrays], False)
        self.version += 1
        return self

    def arrays(self):
        shapes = [*zip(self.sizes, self.sizes[1:]), *self.sizes[1:]]
        arrays = [np.empty(shape, REAL) for shape in shapes]
        self.exchange(arrays, True)
        return arrays

    def copy_from(self, Weights other not None):
        memcpy(self.data, data_like(other, self), self.size * sizeof(real))
        self.version += 1
        return self

    def clear(self):
        memset(self.data, 0, self.size * sizeof(real))
        self.version += 1


cdef real* data_like(Weights values, Weights model) except? NULL:
    if values is None:
        return NULL
    if values.sizes != model.sizes:
        raise ValueError(f"The core expected layers of sizes {model.sizes}, not {values.sizes}.")
    return values.data
