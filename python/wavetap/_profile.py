"""A profile, and the questions that can be asked of it."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._command import flags, output
from ._table import Table

if TYPE_CHECKING:
    from ._command import Option, Path


@dataclass(frozen=True)
class Profile:
    """Each method takes its command's options, and returns what that prints with `--json`.

    `report(by="operator", top=5)` is `wavetap report --by operator --top 5 --json`.
    """

    paths: tuple[str, ...]
    filters: tuple[str, ...]

    def report(self, **options: Option) -> dict[str, Any]:
        """Where the time went, and what to try."""
        return _result(self._arguments(["report", "--json"], options))

    def metrics(self, **options: Option) -> dict[str, Any]:
        """What the hardware counters say of each kernel."""
        return _result(self._arguments(["metrics", "--json"], options))

    def roofline(self, **options: Option) -> dict[str, Any]:
        """Each kernel against the roofs of its GPU."""
        return _result(self._arguments(["roofline", "--json"], options))

    def isa(self, **options: Option) -> dict[str, Any]:
        """The cost of each instruction, source line and loop."""
        return _result(self._arguments(["isa", "--json"], options))

    def kernels(self, **options: Option) -> dict[str, Any]:
        """The registers, LDS, spills and occupancy of each kernel."""
        return _result(self._arguments(["kernels", "--json"], options))

    def table(self, name: str, columns: Sequence[str] = ()) -> Table:
        """A table such as `dispatches`, with its times on one timeline. It needs pyarrow."""
        wanted = columns if isinstance(columns, str) else list(columns)
        return Table(self._arguments(["table", name], {"columns": wanted}))

    def __str__(self) -> str:
        with output(self._arguments(["report"], {})) as stream:
            return stream.read().decode()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _arguments(self, command: list[str], options: dict[str, Option]) -> list[str]:
        return [*command, *self.filters, *flags(options), "--", *self.paths]


def open(
    path: Path,
    *more_paths: Path,
    gpu: str | None = None,
    kernel: str | None = None,
    from_: str | float | None = None,
    to: str | float | None = None,
    communication: str | Sequence[str] | None = None,
    topology: Path | None = None,
) -> Profile:
    """Opens a recording or another tool's files, or several as one, with the CLI's filters.

    `from_` and `to` are seconds, or text such as `"200ms"`.
    """
    paths = tuple(os.path.abspath(each) for each in (path, *more_paths))
    for each in paths:
        os.stat(each)
    filters = {
        "gpu": gpu,
        "kernel": kernel,
        "from": from_,
        "to": to,
        "communication": communication,
        "topology": topology and os.path.abspath(topology),
    }
    return Profile(paths, tuple(flags(filters)))


def diff(old: Profile | Path, new: Profile | Path, **options: Option) -> dict[str, Any]:
    """What changed between two profiles, as `wavetap diff --json` gives it."""
    old, new = (side if isinstance(side, Profile) else open(side) for side in (old, new))
    if old.filters != new.filters or len(old.paths + new.paths) != 2:
        raise ValueError("diff needs two profiles with one path each and the same filters")
    return _result(["diff", "--json", *old.filters, *flags(options), "--", *old.paths, *new.paths])


def _result(arguments: Sequence[str]) -> dict[str, Any]:
    with output(arguments) as stream:
        result: dict[str, Any] = json.load(stream)
    return result
