"""The compiled core's Python face. It is built once for each instruction set and precision.

The kernels are the inline functions of schedule/ and block/, and never touch Python.
"""

include "face/buffers.pxi"
include "face/tuning.pxi"
include "face/weights.pxi"
include "face/encoder.pxi"
include "face/labels.pxi"
include "face/network.pxi"
include "face/division.pxi"
include "face/trainer.pxi"
include "face/kernels.pxi"
include "face/machine.pxi"
