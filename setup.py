"""Builds the compiled core: one Cython source, compiled for each instruction set and precision."""

import os
import platform
import sys
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CORE = Path("fastmlp/_core")
GENERATED = Path("build/generated")

# Never -ffast-math, which changes denormals for the whole process, nor -march=native.
FLAGS = ["-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"]
# The kernels are vectorised already; packing their address arithmetic into vectors only slows the tile.
FLAGS += ["-fno-wrapv", "-fno-tree-slp-vectorize", "-Wno-unused-function"]
INSTRUCTION_SETS = {"baseline": []}
if platform.machine() == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mprfchw"]
    # The compiler emits bfloat16 instructions only where csrc/bfloat16.h asks for them.
    INSTRUCTION_SETS["avx512"] = [
        *INSTRUCTION_SETS["avx2"],
        *(f"-mavx512{part}" for part in ("f", "dq", "bw", "vl", "bf16")),
        "-mprefer-vector-width=512",
    ]
REAL_BYTES = {"float32": 4, "float64": 8}


def translate(name):
    """Translates a .pyx file to C, and returns that file's path."""
    directives = {"language_level": 3, "cdivision": True, "auto_pickle": False, "binding": False}
    (module,) = cythonize(str(CORE / f"{name}.pyx"), build_dir=str(GENERATED), compiler_directives=directives)
    return Path(module.sources[0])


def extension(name, source, flags=(), depends=()):
    return Extension(
        f"fastmlp._core.{name}",
        [str(source)],
        include_dirs=["csrc", numpy.get_include()],
        depends=[*map(str, Path("csrc").rglob("*.h")), *map(str, depends)],
        extra_compile_args=[*FLAGS, *flags],
        define_macros=[("Py_LIMITED_API", "0x030B0000"), ("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        libraries=["m"],
        py_limited_api=True,
    )


def engines():
    """Each build has a source file of its own, so that no two can share an object file."""
    engine = translate("engine")
    for instruction_set, flags in INSTRUCTION_SETS.items():
        for dtype, size in REAL_BYTES.items():
            name = f"{instruction_set}_{dtype}"
            source = engine.with_name(f"{name}.c")
            text = f'#define FASTMLP_REAL_BYTES {size}\n#define PyInit_engine PyInit_{name}\n#include "engine.c"\n'
            if not source.exists() or source.read_text() != text:
                source.write_text(text)
            yield extension(name, source, flags, [engine])


class BuildCore(build_ext):
    def build_extensions(self):
        compile_flags, link_flags = self.openmp_flags()
        for module in self.extensions:
            module.extra_compile_args += compile_flags
            module.extra_link_args += link_flags
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def openmp_flags(self):
        """The compiler's flags for OpenMP, or none if it cannot link a program with them."""
        flags = (["-Xpreprocessor", "-fopenmp"], ["-lomp"]) if sys.platform == "darwin" else (["-fopenmp"],) * 2
        if os.environ.get("FASTMLP_OPENMP") == "0":
            return [], []
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=flags[0])
                extra = [*flags[1], *os.environ.get("LDFLAGS", "").split()]
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=extra)
            except (CompileError, LinkError):
                self.warn("This compiler has no OpenMP: fastmlp will run on one thread.")
                return [], []
        return flags


setup(
    ext_modules=[extension("cpu", translate("cpu")), *engines()],
    cmdclass={"build_ext": BuildCore},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
