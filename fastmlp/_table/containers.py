"""Gets cells out of each library's frame, and out of dicts, without losing a digit, a gap or a zone."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals import dependencies

from fastmlp._core.records import Array
from fastmlp._table.cells import Cells, Coded, Zoned, from_array, from_objects
from fastmlp._table.zones import zone_named

MANY_ROWS = 2000  # from here on, a library finds the distinct texts faster than Python does


class Container:
    """A table with named columns."""

    def __init__(self, native: Any, names: Iterable[Any]) -> None:
        self.native, self.names = native, list(names)

    def column(self, index: int, as_labels: bool) -> Cells:
        """``as_labels`` keeps what a float or a time would lose: a large code, a boolean, a period."""
        raise NotImplementedError

    def take(self, rows: slice | Array) -> Any:
        return self.native[rows]

    def rows(self) -> Sequence[Sequence[Any]] | None:
        """The cells row by row, where that is the quicker way to a few rows."""
        return None

    def declared_categorical(self) -> list[bool]:
        return [False] * len(self.names)

    def is_float32(self) -> bool:
        return False

    def as_sparse(self) -> Any:
        """A SciPy matrix, if that is what the table amounts to."""
        return None


class Records(Container):
    """A list of dicts."""

    def column(self, index: int, as_labels: bool) -> Cells:
        name = self.names[index]
        for row, record in enumerate(self.native):
            if name not in record:
                raise ValueError(f"Record {row} lacks the key {name!r}. For a gap, give it the value None.")
        return from_objects([record[name] for record in self.native])

    def take(self, rows: slice | Array) -> Any:
        return self.native[rows] if isinstance(rows, slice) else np.array(self.native, object)[rows].tolist()

    def rows(self) -> Sequence[Sequence[Any]] | None:
        if any(len(record) < len(self.names) for record in self.native):
            return None
        return [[record[name] for name in self.names] for record in self.native]


class Record(Records):
    """One dict, in a list."""

    def rows(self) -> Sequence[Sequence[Any]] | None:
        return [list(self.native[0].values())]


class PandasFrame(Container):
    def __getstate__(self) -> dict[str, Any]:
        return {"native": self.native, "names": self.names}

    @cached_property
    def _series(self) -> list[Any]:
        return [series for _, series in self.native.items()]  # three times as fast as iloc

    def column(self, index: int, as_labels: bool) -> Cells:
        return _pandas_cells(self._series[index], as_labels)

    def take(self, rows: slice | Array) -> Any:
        return self.native.iloc[rows]

    def rows(self) -> Sequence[Sequence[Any]] | None:
        if len(self.native) == 1 and (row := self.native.iloc[0]).dtype == object:  # so no cell was converted
            return [row.tolist()]
        # A gap would turn the other rows' integer categories into floats.
        categorical = (
            [dtype for dtype in self.native.dtypes if dtype.name == "category"] if len(self.native) > 1 else []
        )
        if any(dtype.categories.inferred_type != "string" for dtype in categorical):
            return None
        return self.native.to_numpy(dtype=object).tolist()

    def declared_categorical(self) -> list[bool]:
        return [dtype.name == "category" or dtype.name.startswith("dictionary<") for dtype in self.native.dtypes]

    def is_float32(self) -> bool:
        return all(getattr(dtype, "numpy_dtype", dtype) == np.float32 for dtype in self.native.dtypes)

    def as_sparse(self) -> Any:
        if len(self.native) == 1 or not all(map(_is_sparse_number, self.native.dtypes)):
            return None
        matrix = self.native.sparse.to_coo()
        return None if np.isnan(matrix.data).any() else matrix  # only a dense table can have gaps


def _is_sparse_number(dtype: Any) -> bool:
    return dtype.name.startswith("Sparse") and dtype.kind in "biuf" and dtype.fill_value in (0,)


def _pandas_cells(series: Any, as_labels: bool) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_array(series.to_numpy())
    if hasattr(dtype, "pyarrow_dtype"):
        return _arrow_cells(series.array.__arrow_array__(), as_labels)
    if dtype.name.startswith("Sparse"):
        return _pandas_cells(series.sparse.to_dense(), as_labels)
    if getattr(dtype, "tz", None) is not None:
        return Zoned(series.dt.tz_convert(None).to_numpy(), dtype.tz)
    if dtype.name.startswith("period") and not as_labels:
        return series.dt.start_time.to_numpy()
    if dtype.kind in "biuf" and not as_labels:
        return series.to_numpy(float, na_value=np.nan)
    if len(series) < MANY_ROWS and dtype.name in ("str", "string"):
        return from_objects(series.array.to_numpy(object, na_value=None).tolist())
    codes, distinct = series.factorize()
    return _with_gaps(distinct.tolist(), codes)


class PolarsFrame(Container):
    def column(self, index: int, as_labels: bool) -> Cells:
        pl, series = dependencies.get_polars(), self.native.to_series(index)
        dtype = series.dtype
        if dtype == pl.Datetime and dtype.time_zone:
            return Zoned(series.to_numpy(), zone_named(dtype.time_zone))
        if dtype.is_float() or dtype in (pl.Datetime, pl.Date, pl.Duration):
            return series.to_numpy()
        if (dtype.is_integer() or dtype == pl.Boolean) and not as_labels:
            return series.cast(pl.Float64).to_numpy()
        if dtype in (pl.String, pl.Categorical, pl.Enum) and len(series) >= MANY_ROWS:
            series = series.cast(pl.String)
            distinct = series.drop_nulls().unique(maintain_order=True)
            codes = series.cast(pl.Enum(distinct)).to_physical().cast(pl.Int64).fill_null(-1)
            return _with_gaps(distinct.to_list(), codes.to_numpy())
        return from_objects(series.to_list())

    def rows(self) -> Sequence[Sequence[Any]] | None:
        return self.native.rows()

    def declared_categorical(self) -> list[bool]:
        pl = dependencies.get_polars()
        return [dtype in (pl.Categorical, pl.Enum) for dtype in self.native.dtypes]

    def is_float32(self) -> bool:
        return all(dtype == dependencies.get_polars().Float32 for dtype in self.native.dtypes)


class ArrowTable(Container):
    def column(self, index: int, as_labels: bool) -> Cells:
        return _arrow_cells(self.native.column(index), as_labels)

    def take(self, rows: slice | Array) -> Any:
        return self.native[rows] if isinstance(rows, slice) else self.native.take(rows)

    def rows(self) -> Sequence[Sequence[Any]] | None:
        if any("extension<" in str(dtype) for dtype in self.native.schema.types):
            return None
        return list(zip(*(column.to_pylist() for column in self.native.columns), strict=True))

    def declared_categorical(self) -> list[bool]:
        return list(map(dependencies.get_pyarrow().types.is_dictionary, self.native.schema.types))

    def is_float32(self) -> bool:
        return all(map(dependencies.get_pyarrow().types.is_float32, self.native.schema.types))


def _arrow_cells(column: Any, as_labels: bool) -> Cells:
    import pyarrow as pa
    from pyarrow import compute, types

    dtype = column.type
    if _is_from_pandas(dtype):
        return _pandas_cells(column.to_pandas(), as_labels)
    if types.is_timestamp(dtype) and dtype.tz:
        return Zoned(column.to_numpy(), zone_named(dtype.tz))
    if types.is_floating(dtype) or types.is_timestamp(dtype) or types.is_date(dtype) or types.is_duration(dtype):
        return column.to_numpy()
    if (types.is_integer(dtype) or types.is_boolean(dtype)) and not as_labels:
        return column.cast(pa.float64(), safe=False).to_numpy()
    if (types.is_string(dtype) or types.is_large_string(dtype)) and len(column) >= MANY_ROWS:
        column = column.cast(pa.large_string()).dictionary_encode()
    if types.is_dictionary(column.type) and not types.is_null(column.type.value_type):
        whole = column.combine_chunks()
        used = whole.indices.unique().drop_null()  # a slice keeps the dictionary of the whole table
        codes = compute.index_in(whole.indices, used).fill_null(-1).to_numpy()
        values = whole.dictionary.take(used)
        return _with_gaps(values.to_pandas().tolist() if _is_from_pandas(values.type) else values.to_pylist(), codes)
    return from_objects(column.to_pylist())


def _is_from_pandas(dtype: Any) -> bool:
    """Whether an Arrow type holds pandas' periods or intervals."""
    return getattr(dtype, "extension_name", "").startswith("pandas.")


def _with_gaps(distinct: list[Any], codes: Array) -> Coded:
    """From codes in which -1 is a gap."""
    is_gap = codes < 0
    return Coded([*distinct, None], np.where(is_gap, len(distinct), codes)) if is_gap.any() else Coded(distinct, codes)


def as_container(X: Any) -> Container | None:
    """None for anything that has no names."""
    if isinstance(X, dict | Mapping):
        return Record([X], X)
    if isinstance(X, list | tuple):
        if not X or not isinstance(X[0], Mapping):
            return None
        if not all(isinstance(record, dict | Mapping) for record in X):
            raise TypeError("X mixes dicts with rows of another kind.")
        return Records(list(X), dict.fromkeys(name for record in X for name in record))
    if isinstance(X, np.ndarray):
        return None
    if dependencies.is_pandas_dataframe(X):
        return PandasFrame(X, X.columns.tolist())
    if dependencies.is_polars_dataframe(X):
        return PolarsFrame(X, X.columns)
    if (pa := dependencies.get_pyarrow()) is not None and isinstance(X, pa.Table | pa.RecordBatch):
        return ArrowTable(X if isinstance(X, pa.Table) else pa.Table.from_batches([X]), X.schema.names)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if not isinstance(frame, nw.DataFrame):
        return None
    return as_container(frame.to_pandas() if frame.implementation.is_pandas_like() else frame.to_arrow())
