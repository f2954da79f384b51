# Typed Cython on one block of values. Nothing here knows of threads or of Python.
