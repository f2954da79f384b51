# Facts about the build, and probes of the machine that the benchmarks print beside their results.

from .schedule.team cimport OPENMP_VERSION, Team, omp_get_max_threads, wait_for_team

cdef extern from "peak.h" nogil:
    double burn_flops(Py_ssize_t rounds)

openmp_version = OPENMP_VERSION
has_bfloat16 = bool(HAS_PAIRS)
lanes = LANES


def max_threads():
    """OpenMP's limit for the calling thread, which threadpoolctl and OMP_NUM_THREADS set."""
    return omp_get_max_threads()


cdef struct Probe:
    Py_ssize_t rounds
    double flops


cdef void burn(void* job, Team* team) noexcept nogil:
    cdef double flops = burn_flops((<Probe*>job).rounds)
    if team.rank == 0:
        (<Probe*>job).flops = flops * team.size


cdef void meet(void* job, Team* team) noexcept nogil:
    cdef Py_ssize_t _
    for _ in range((<Probe*>job).rounds):
        wait_for_team(team)


def peak_gflops(int n_threads, Py_ssize_t rounds=2_000_000):
    cdef Probe probe = Probe(rounds, 0)
    cdef double start = seconds_now()
    with nogil:
        run_team(burn, &probe, n_threads)
    return probe.flops / (seconds_now() - start) / 1e9


def barrier_seconds(int n_threads, Py_ssize_t rounds=20_000):
    cdef Probe probe = Probe(rounds, 0)
    cdef double start = seconds_now()
    with nogil:
        run_team(meet, &probe, n_threads)
    return (seconds_now() - start) / rounds
