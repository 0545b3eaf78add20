"""Files that are whole or absent, carry a format version, and have one writer."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, ClassVar, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from lonas.errors import LonasError

MARK_WITHIN_BYTES = 512


@contextmanager
def atomic_writer(path: Path) -> Iterator[IO[bytes]]:
    """Write to a temporary file, sync it, then rename it over `path`."""
    temporary = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with temporary.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise LonasError(
            f"Cannot write {path}: {error.strerror}. What was saved before is intact."
        ) from error


def write_atomically(path: Path, content: bytes) -> None:
    with atomic_writer(path) as file:
        file.write(content)


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Rename none of the files into place until all are on the disk, and then in their order."""
    with ExitStack() as stack:
        for path, content in reversed(list(contents.items())):
            file = stack.enter_context(atomic_writer(path))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())


def require_own(path: Path, mark: str) -> None:
    """Refuse to go on to a file's name if something has it that does not begin as lonas's own do."""
    if not path.exists():
        return
    with suppress(OSError), path.open("rb") as file:
        if mark.encode() in file.read(MARK_WITHIN_BYTES):
            return
    raise LonasError(f"{path} was not written by lonas, and would be replaced. Move it away first.")


@contextmanager
def sole_writer(path: Path, wait: bool = False, is_file: bool = False) -> Iterator[None]:
    """Hold a folder's or file's lock. The system releases it when the process dies, however it dies."""
    folder = path.parent if is_file else path
    lock = FileLock(folder / (f".{path.name}.lock" if is_file else ".lock"), timeout=-1 if wait else 0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise LonasError(f"{path} is in use by another lonas process. Wait for it, or stop it.") from None
    except OSError as error:
        raise LonasError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


class Stored(BaseModel):
    """A JSON document with a kind and a format version."""

    KIND: ClassVar[str]
    VERSION: ClassVar[int] = 1
    IF_DAMAGED: ClassVar[str] = ""
    """The way on."""

    def dumps(self) -> str:
        # Splicing the header in leaves the serialising to pydantic, which is several times faster than json.
        return f'{{"format":"{self.KIND}","format_version":{self.VERSION},{self.model_dump_json()[1:]}'

    @classmethod
    def loads(cls, text: str | bytes, source: Path) -> Self:
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise LonasError(
                f"{source} is truncated or damaged: {error}. {cls.IF_DAMAGED}".rstrip()
            ) from None
        if not isinstance(document, dict) or document.get("format") != cls.KIND:
            raise LonasError(
                f"{source} is not a {cls.KIND.replace('-', ' ')} file. {cls.IF_DAMAGED}".rstrip()
            )
        version = document.get("format_version")
        if not isinstance(version, int):
            raise LonasError(f"{source} is damaged: it has no format version. {cls.IF_DAMAGED}".rstrip())
        if version > cls.VERSION:
            raise LonasError(
                f"{source} has the newer format version {version}, and this lonas reads up to "
                f"{cls.VERSION}. Upgrade lonas."
            )
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), LonasError):
                raise LonasError(f"Cannot use {source}. {cause}") from None
            place = ".".join(map(str, first["loc"]))
            raise LonasError(
                f"{source} is damaged at '{place}': {first['msg']}. {cls.IF_DAMAGED}".rstrip()
            ) from None

    def write(self, path: Path) -> None:
        write_atomically(path, self.dumps().encode())

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.loads(path.read_bytes(), path)
        except OSError as error:
            raise LonasError(f"Cannot read {path}: {error.strerror}.") from error
