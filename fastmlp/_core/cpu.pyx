"""The processor's abilities. Safe to import on any machine."""

cdef extern from "cpu.h":
    const char* BUILT_INSTRUCTION_SETS  # setup.py defines it
    bint cpu_has_avx2()
    bint cpu_has_avx512()
    bint cpu_gains_from_bfloat16()


def instruction_sets():
    """The builds that this processor can run, the fastest first."""
    supported = {"avx512": cpu_has_avx512(), "avx2": cpu_has_avx2(), "baseline": True}
    return [name for name, runs in supported.items() if runs and name in BUILT_INSTRUCTION_SETS.decode().split()]


def gains_from_bfloat16():
    return cpu_gains_from_bfloat16()
