# Which thread does what, in what order. Nothing here knows of Python.
