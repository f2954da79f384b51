# The parts of engine.pyx. They own memory, turn arrays and records into structs, and release the GIL.
