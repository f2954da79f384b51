"""The compiled core's Python face. It is built once for each instruction set and precision.

The kernels are the inline functions of the .pxd files beside it, and never touch Python.
The parts below own memory, turn arrays and records into their structs, and release the GIL.
"""

include "buffers.pxi"
include "weights.pxi"
include "encoder.pxi"
include "network.pxi"
include "trainer.pxi"
include "kernels.pxi"
include "machine.pxi"
