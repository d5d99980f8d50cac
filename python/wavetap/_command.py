"""Runs the `wavetap` program, which works out every answer."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, TYPE_CHECKING, cast

if TYPE_CHECKING:
    Path = str | os.PathLike[str]
    Option = Path | float | bool | Sequence[Path | float] | None

# A diff that fails its gate still has its result.
_ANSWERED = (0, 1)


class Error(Exception):
    """wavetap could not answer. The message says why, and what to do."""


class Finding(UserWarning):
    """Something is missing from a profile, or cannot be true."""


@functools.cache
def _program() -> str:
    """The `wavetap` executable installed with this module, or else the one on PATH."""
    from importlib import metadata

    files = (
        file
        for package in metadata.distributions(name="wavetap")
        for file in package.files or ()
        if file.name == "wavetap"
    )
    # `pip install --target` lists a path that does not exist.
    beside = os.path.join(os.path.dirname(__file__), "..", "bin", "wavetap")
    for candidate in (*(str(file.locate()) for file in files), beside, "wavetap"):
        if found := shutil.which(candidate):
            return os.path.abspath(found)
    raise Error("the wavetap program was not found; install the wheel again, or put it on PATH")


def flags(options: Mapping[str, Option]) -> list[str]:
    """`what_if=["a", "b"]` is `--what-if=a --what-if=b`, and `from_` is `--from`."""
    words = []
    for name, given in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        for value in given if isinstance(given, (list, tuple)) else [given]:
            if value is not None and value is not False:
                words.append(flag if value is True else f"{flag}={value}")
    return words


@contextlib.contextmanager
def output(arguments: Sequence[str]) -> Iterator[IO[bytes]]:
    """Yields the program's standard output. The caller must read all of it, or raise."""
    with (
        tempfile.TemporaryFile() as notes,
        subprocess.Popen(
            [_program(), *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=notes
        ) as process,
    ):
        stream = cast("IO[bytes]", process.stdout)
        try:
            yield stream
        except Exception:
            # The program's own error is more useful than an error about truncated output.
            stream.close()
            if process.wait() in _ANSWERED:
                raise
        except BaseException:
            process.terminate()
            raise
        status = process.wait()
        notes.seek(0)
        said = ("\n" + notes.read().decode(errors="replace").strip()).split("\nwavetap: ")
    if status not in _ANSWERED:
        raise Error(said[-1].strip().removeprefix("error: ") or f"wavetap exited with {status}")
    for note in said:
        if note.startswith(("warning: ", "error: ")):
            warnings.warn(note, Finding, stacklevel=4)
