"""Builds the compiled core: one Cython source, compiled for each instruction set and precision."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

CORE = Path("fastmlp/_core")
GENERATED = Path("build/generated")

# Such as linux-aarch64, win-amd64 or macosx-11.0-arm64. A cross build sets it through _PYTHON_HOST_PLATFORM.
SYSTEM, *_, MACHINE = sysconfig.get_platform().replace("win32", "win-x86").split("-")
if MACHINE == "universal2":  # the instruction sets differ between its halves, so build only the one that runs
    MACHINE = platform.machine()
    os.environ["ARCHFLAGS"] = f"-arch {MACHINE}"
MACHINE = {"amd64": "x86_64", "arm64": "aarch64"}.get(MACHINE, MACHINE)
HAS_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")
WANTS_OPENMP = os.environ.get("FASTMLP_OPENMP") != "0"

# Never -ffast-math, which changes denormals for the whole process, nor -march=native.
FLAGS = ["-O3", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-fno-strict-aliasing"]
# The kernels are vectorised already; packing their address arithmetic into vectors only slows the tile.
FLAGS += ["-fno-wrapv", "-fno-tree-slp-vectorize", "-Wno-unused-function"]
# For a Clang that comes without a runtime: it compiles the directives, and links nothing.
BARE_OPENMP = ["-Xclang", "-fopenmp", "-Icsrc/openmp"]
INSTRUCTION_SETS = {"baseline": []}
if MACHINE == "x86_64":
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mbmi", "-mprfchw"]
    # The compiler emits bfloat16 instructions only where csrc/bfloat16.h asks for them.
    INSTRUCTION_SETS["avx512"] = [
        *INSTRUCTION_SETS["avx2"],
        *(f"-mavx512{part}" for part in ("f", "dq", "bw", "vl", "bf16")),
        "-mprefer-vector-width=512",
    ]
if widest := os.environ.get("FASTMLP_WIDEST_ISA"):
    if widest not in INSTRUCTION_SETS:
        sys.exit(f"FASTMLP_WIDEST_ISA is {widest!r}, but {MACHINE} has only {', '.join(INSTRUCTION_SETS)}.")
    while list(INSTRUCTION_SETS)[-1] != widest:
        INSTRUCTION_SETS.popitem()
REAL_BYTES = {"float32": 4, "float64": 8}


def translate(name):
    """Translates a .pyx file to C, and returns that file's path."""
    directives = {"language_level": 3, "cdivision": True, "auto_pickle": False, "binding": False}
    directives["freethreading_compatible"] = True
    (module,) = cythonize(str(CORE / f"{name}.pyx"), build_dir=str(GENERATED), compiler_directives=directives)
    return Path(module.sources[0])


def extension(name, translated, macros, flags=()):
    """Each build has a source file of its own, so that no two can share an object file."""
    source = translated.with_name(f"build_{name}.c")
    text = "".join(f"#define {macro} {value}\n" for macro, value in macros.items()) + f'#include "{translated.name}"\n'
    if not source.exists() or source.read_text() != text:
        source.write_text(text)
    return Extension(
        f"fastmlp._core.{name}",
        [source.as_posix()],
        include_dirs=["csrc", numpy.get_include()],
        depends=[path.as_posix() for path in (*Path("csrc").rglob("*.h"), translated)],
        extra_compile_args=[*FLAGS, *flags],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")]
        + ([("Py_LIMITED_API", "0x030B0000")] if HAS_STABLE_ABI else []),
        libraries=["m"],
        py_limited_api=HAS_STABLE_ABI,
    )


def extensions():
    yield extension("cpu", translate("cpu"), {"BUILT_INSTRUCTION_SETS": f'"{" ".join(INSTRUCTION_SETS)}"'})
    engine = translate("engine")
    for instruction_set, flags in INSTRUCTION_SETS.items():
        for dtype, size in REAL_BYTES.items():
            name = f"{instruction_set}_{dtype}"
            yield extension(name, engine, {"FASTMLP_REAL_BYTES": size, "PyInit_engine": f"PyInit_{name}"}, flags)


class BuildCore(build_ext):
    def build_extensions(self):
        compile_flags, link_flags = self.openmp_flags() if WANTS_OPENMP else ([], [])
        for module in self.extensions:
            module.extra_compile_args += compile_flags
            module.extra_link_args += link_flags
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def openmp_flags(self):
        """The flags that compile and link OpenMP, or none if the compiler cannot."""
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }\n")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                extra = ["-fopenmp", *shlex.split(os.environ.get("LDFLAGS", ""))]
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=extra)
            except (CompileError, LinkError):
                self.warn("This compiler has no OpenMP: fastmlp will run on one thread.")
                return [], []
        return ["-fopenmp"], ["-fopenmp"]


class BuildForMacOS(BuildCore):
    def openmp_flags(self):
        """Two copies of libomp crash a process, so we bring none, and bind to the one that scikit-learn has loaded."""
        return BARE_OPENMP, ["-undefined", "dynamic_lookup"]


class BuildForWindows(BuildCore):
    """MSVC lacks the vector extensions. The ziglang package holds Clang, a linker and Windows' headers."""

    def openmp_flags(self):
        """Finds LLVM's runtime, as its installer or a conda environment has it, and puts a copy beside the modules."""
        folders = [*os.get_exec_path(), Path(os.environ.get("PROGRAMFILES", ""), "LLVM/bin")]
        for folder in map(Path, folders):
            runtime, imports = folder / "libomp.dll", folder.parent / "lib/libomp.lib"
            if runtime.is_file() and imports.is_file():
                core = CORE if self.is_in_place else Path(self.build_lib, CORE)
                core.mkdir(parents=True, exist_ok=True)
                shutil.copy(runtime, core)
                return BARE_OPENMP, [str(imports)]
        self.warn("LLVM's libomp.dll is not on PATH: fastmlp will run on one thread.")
        return [], []

    def run(self):
        self.is_in_place = self.inplace  # setuptools clears this while it builds
        super().run()

    def get_ext_filename(self, name):
        return f"{Path(*name.split('.'))}.pyd"

    def build_extension(self, module):
        """In two steps: given an instruction set's flags, the linker would build its C library anew for each."""
        compiled, linked = (Path(self.build_temp, f"{module.name}.{suffix}") for suffix in ("obj", "pyd"))
        installed = Path(self.get_ext_fullpath(module.name))
        for path in (linked, installed):
            path.parent.mkdir(parents=True, exist_ok=True)
        macros = [("MS_WIN64", 1), *module.define_macros, *([] if HAS_STABLE_ABI else [("Py_GIL_DISABLED", 1)])]
        flags = [f"-D{macro}={value}" for macro, value in macros]
        flags += [f"-I{folder}" for folder in (*module.include_dirs, *self.include_dirs)]
        self.clang("CFLAGS", *flags, *module.extra_compile_args, "-c", *module.sources, "-o", compiled)
        flags = [f"-L{folder}" for folder in self.library_dirs if Path(folder).is_dir()]
        flags += ["-lpython3" if HAS_STABLE_ABI else f"-lpython3{sys.version_info.minor}t"]
        self.clang("LDFLAGS", "-O3", "-shared", "-s", compiled, *flags, *module.extra_link_args, "-o", linked)
        shutil.copy(linked, installed)

    def clang(self, variable, *arguments):
        command = [sys.executable, "-m", "ziglang", "cc", "-target", f"{MACHINE}-windows-gnu"]
        subprocess.run([*command, *shlex.split(os.environ.get(variable, "")), *arguments], check=True)


setup(
    ext_modules=list(extensions()),
    cmdclass={"build_ext": {"macosx": BuildForMacOS, "win": BuildForWindows}.get(SYSTEM, BuildCore)},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if HAS_STABLE_ABI else {},
)
