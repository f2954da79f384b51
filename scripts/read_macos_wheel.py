"""Checks modules that cannot run here. Takes a folder with fastmlp and scikit-learn for macOS, and the oldest macOS."""

import sys
from pathlib import Path

import lief

SYSTEM_LIBRARY = 1  # the first and only one that a module names

lief.logging.disable()
site, oldest = Path(sys.argv[1]), [int(part) for part in sys.argv[2].split(".")]
libomp = lief.parse(site / "sklearn/.dylibs/libomp.dylib")
runtime = {symbol.name for symbol in libomp.exported_symbols}
assert not list(site.glob("fastmlp*/**/*.dylib")), "a second copy of libomp would crash beside the first"
paths = sorted(site.glob("fastmlp/_core/*.so"))
assert len(paths) >= 3
for path in paths:
    module = lief.parse(path)
    assert [library.name for library in module.libraries if library.name.startswith("/usr/")] == [
        "/usr/lib/libSystem.B.dylib"
    ]
    assert not any("omp" in Path(library.name).name for library in module.libraries)
    assert module.build_version.minos[:2] == oldest
    assert f"_PyInit_{path.name.partition('.')[0]}" in {symbol.name for symbol in module.exported_symbols}
    # The linker leaves these to whatever is loaded, so a call that only Linux has would fail as late as the import.
    unbound = {
        symbol.name
        for symbol in module.imported_symbols
        if symbol.library_ordinal != SYSTEM_LIBRARY and not symbol.name.lstrip("_").startswith("Py")
    }
    assert unbound <= runtime, unbound - runtime
    assert ("___kmpc_fork_call" in unbound) == (not path.name.startswith("cpu"))
    print(f"{path.name} needs macOS {sys.argv[2]}, Python and {len(unbound)} functions of scikit-learn's libomp")
