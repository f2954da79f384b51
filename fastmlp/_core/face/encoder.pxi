from .block.encoding cimport Curves, Encoding, Ramps


cdef Encoding* copy_encoding(list owner, object record) except NULL:
    """The kernels' form of an Encoding that has been checked."""
    cdef Encoding* to = <Encoding*>allocate(owner, sizeof(Encoding))
    gains = np.ones(record.n_columns) if record.gains is None else record.gains
    to.n_columns = record.n_columns
    to.gains = <real*>copy_of(owner, gains, REAL)

    to.n_numbers = len(record.number_columns)
    if to.n_numbers != to.n_columns or (record.number_columns != np.arange(to.n_columns)).any():
        to.number_columns = <int64_t*>copy_of(owner, record.number_columns, INDEX)
    to.centers = <double*>copy_of(owner, record.centers, DOUBLE)
    to.scales = <double*>copy_of(owner, record.scales, DOUBLE)
    to.number_gains = <real*>copy_of(owner, gains[record.number_columns], REAL)
    to.softness = 1 / record.limit

    to.n_categorical = len(record.categorical_columns)
    to.categorical_columns = <int64_t*>copy_of(owner, record.categorical_columns, INDEX)
    to.category_starts = <int64_t*>copy_of(owner, record.category_starts, INDEX)
    to.n_flags = len(record.flag_columns)
    to.flag_columns = <int64_t*>copy_of(owner, record.flag_columns, INDEX)

    to.ramps.starts = <int64_t*>copy_of(owner, record.ramp_starts, INDEX)
    if len(record.embedded):
        copy_ramps(owner, record, &to.ramps)
    if len(record.curved):
        copy_curves(owner, record, &to.curves)
    return to


cdef void copy_ramps(list owner, object record, Ramps* to) except *:
    feet, tops = record.ramp_edges
    to.n_numbers = len(record.embedded)
    to.numbers = <int64_t*>copy_of(owner, record.embedded, INDEX)
    to.slopes = <real*>copy_of(owner, record.ramp_slopes, REAL)
    to.offsets = <real*>copy_of(owner, record.ramp_offsets, REAL)
    to.floors = <real*>copy_of(owner, record.ramp_floors, REAL)
    to.height = record.ramp_height
    to.feet = <double*>copy_of(owner, feet, DOUBLE)
    to.tops = <double*>copy_of(owner, tops, DOUBLE)
    reaches = np.zeros(to.n_numbers) if record.ramp_reaches is None else record.ramp_reaches
    to.reaches = <double*>copy_of(owner, reaches, DOUBLE)


cdef void copy_curves(list owner, object record, Curves* to) except *:
    to.n_numbers, to.n_curves = len(record.curved), record.curve_values.shape[1]
    to.numbers = <int64_t*>copy_of(owner, record.curved, INDEX)
    to.starts = <int64_t*>copy_of(owner, record.curve_starts, INDEX)
    to.knots = <double*>copy_of(owner, record.curve_knots, DOUBLE)
    to.values = <real*>copy_of(owner, record.curve_values.ravel(), REAL)
