# The one OpenMP region: runs a function on a team of threads.

from cython.parallel cimport parallel, threadid
from libc.stdint cimport int64_t, uint64_t


cdef extern from "threading.h" nogil:
    ctypedef struct Counter:
        int64_t value
    enum:
        FLUSH_DENORMALS
    int64_t take_number(Counter* counter)
    void wait_for_count(Counter* counter, int64_t arrivals)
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


# A large team's barrier has two levels, so that few threads compete for any one counter.
cdef enum:
    SMALLEST_SQUAD = 8
    MOST_SQUADS = 32


# One thread's view of its team.
cdef struct Team:
    int rank, size
    Counter* counter  # serves either wait_for_team or take_number, never both in one job. The squads' follow it
    int64_t barriers  # that it has passed

ctypedef void (*Work)(void* job, Team* team) noexcept nogil


cdef inline void wait_for_team(Team* team) noexcept nogil:
    """The last of each squad to arrive reports for it. In a small team, each thread reports for itself."""
    if team.size == 1:
        return
    cdef int each = 1, squad, members
    cdef bint reports = True
    team.barriers += 1
    if team.size > SMALLEST_SQUAD:
        each = max(<int>SMALLEST_SQUAD, (team.size + MOST_SQUADS - 1) // MOST_SQUADS)
        squad = team.rank // each
        members = min(each, team.size - squad * each)
        reports = take_number(team.counter + 1 + squad) + 1 == team.barriers * members
    cdef int64_t arrivals = team.barriers * (team.size if each == 1 else (team.size + each - 1) // each)
    if not reports or take_number(team.counter) + 1 < arrivals:
        wait_for_count(team.counter, arrivals)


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
    cdef Counter[1 + MOST_SQUADS] counters
    cdef int i
    for i in range(1 + MOST_SQUADS * (n_threads > SMALLEST_SQUAD)):
        counters[i].value = 0
    if n_threads == 1:
        join_team(work, job, 0, 1, counters)
    else:
        with parallel(num_threads=n_threads):
            join_team(work, job, threadid(), omp_get_num_threads(), counters)
