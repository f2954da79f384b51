# The one OpenMP region: runs a function on a team of threads.

from cython.parallel cimport parallel, threadid
from libc.stdint cimport int64_t, uint64_t


cdef extern from "threading.h" nogil:
    ctypedef struct Counter:
        int64_t value
    enum:
        FLUSH_DENORMALS
    int64_t take_number(Counter* counter)
    void arrive_and_wait(Counter* counter, int64_t arrivals)
    double seconds_now()
    uint64_t float_mode()
    void set_float_mode(uint64_t mode)

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_VERSION _OPENMP
    #else
    #define OPENMP_VERSION 0
    #define omp_get_num_threads() 1
    #define omp_get_max_threads() 1
    #endif
    """
    enum:
        OPENMP_VERSION
    int omp_get_num_threads()
    int omp_get_max_threads()


# One thread's view of its team.
cdef struct Team:
    int rank, size
    Counter* counter  # serves either wait_for_team or take_number, never both in one job
    int64_t arrivals

ctypedef void (*Work)(void* job, Team* team) noexcept nogil


cdef inline void wait_for_team(Team* team) noexcept nogil:
    if team.size > 1:
        team.arrivals += team.size
        arrive_and_wait(team.counter, team.arrivals)


cdef inline Py_ssize_t share_start(Py_ssize_t count, Py_ssize_t unit, int rank, int size) noexcept nogil:
    """Where a thread's even share of `count` items starts, as a multiple of `unit`."""
    return min(count, (count + unit - 1) // unit * rank // size * unit)


cdef inline void join_team(Work work, void* job, int rank, int size, Counter* counter) noexcept nogil:
    cdef Team team = Team(rank, size, counter, 0)
    cdef uint64_t mode = float_mode()
    set_float_mode(mode | FLUSH_DENORMALS)
    work(job, &team)
    set_float_mode(mode)


cdef inline void run_team(Work work, void* job, int n_threads) noexcept nogil:
    """OpenMP may grant fewer threads than asked for. One thread never touches OpenMP, so it is safe after a fork."""
    cdef Counter counter
    counter.value = 0
    if n_threads == 1:
        join_team(work, job, 0, 1, &counter)
    else:
        with parallel(num_threads=n_threads):
            join_team(work, job, threadid(), omp_get_num_threads(), &counter)
