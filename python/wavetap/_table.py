"""A table of a profile, as an Arrow stream."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
from collections.abc import Callable, Iterator, Sequence
from io import BufferedIOBase
from typing import IO, Any, cast

from ._command import Error, output

_F_SETPIPE_SZ = 1031


class _IntoArrow:
    """A pipe that is read into Arrow's memory pool, which fills twice as fast as new bytes."""

    closed = False

    def __init__(self, pipe: IO[bytes], allocate: Callable[[int], Any]) -> None:
        self._pipe, self._allocate, self.read = cast("BufferedIOBase", pipe), allocate, pipe.read
        # This fails if the user's pipe buffer quota is used up, which only makes reading slower.
        with contextlib.suppress(PermissionError):
            fcntl.fcntl(pipe, _F_SETPIPE_SZ, 1 << 20)

    def read_buffer(self, size: int) -> Any:
        buffer = self._allocate(size)
        return buffer.slice(0, self._pipe.readinto(buffer))


class Table:
    """A table that Polars, DuckDB and pyarrow accept directly. Each use reads the profile again."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments = arguments

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._reader().__arrow_c_stream__(requested_schema)

    def to_arrow(self) -> Any:
        """All rows, as a `pyarrow.Table`."""
        return self._reader().read_all()

    def to_pandas(self) -> Any:
        """All rows, as a `pandas.DataFrame`. Name columns are categorical."""
        return self.to_arrow().to_pandas(split_blocks=True, self_destruct=True)

    def _reader(self) -> Any:
        try:
            import pyarrow  # type: ignore[import-not-found,import-untyped,unused-ignore]
        except ImportError as error:
            raise Error("tables need pyarrow: pip install pyarrow") from error

        def parts() -> Iterator[Any]:
            with output(self._arguments) as stream:
                reader = pyarrow.ipc.open_stream(_IntoArrow(stream, pyarrow.allocate_buffer))
                yield from itertools.chain([reader.schema], reader)

        batches = parts()
        return pyarrow.RecordBatchReader.from_batches(next(batches), batches)
