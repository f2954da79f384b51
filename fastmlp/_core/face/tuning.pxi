from .block.simd cimport DENSEST_SKIPPED

cdef extern from "caches.h":
    Py_ssize_t l2_bytes()


# What the processor decides of how the work is done. None of it changes a weight or a prediction.
cdef struct Tuning:
    Py_ssize_t l2_bytes
    double densest_skipped  # zero never skips zeros

cdef Tuning tuning = Tuning(l2_bytes(), DENSEST_SKIPPED)


def tune(**changes):
    """For tests and benchmarks: changes the Tuning of later Networks and Trainers, and returns what it was."""
    global tuning
    cdef dict before = tuning
    tuning = before | changes
    return before
