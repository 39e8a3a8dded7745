"""The versioned JSON that describes each stored artefact: backbone, engine and prompt."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from vsr_runtime.errors import VsrError
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.limits import MAX_HEADER_BYTES

Header = TypeVar("Header")
Document = dict[str, Any]


@dataclass(frozen=True)
class BackboneId:
    name: str
    fingerprint: str
    """Covers the weights, the tokenizer, the crop spec and the normalisation."""

    def __str__(self) -> str:
        return f"{self.name} ({self.fingerprint[:12]})"


@dataclass(frozen=True)
class Format(Generic[Header]):
    kind: str
    version: int
    header: type[Header]
    error: type[VsrError]
    migrations: Sequence[Callable[[Document], Document]] = ()
    """From version 1 to 2, from 2 to 3, and so on."""

    def dump(self, header: Any) -> bytes:
        document = {"format": f"vsr-{self.kind}", "version": self.version, **asdict(header)}
        document["checksum"] = _checksum(json.loads(json.dumps(document)))
        data = json.dumps(document, indent=1, ensure_ascii=False).encode() + b"\n"
        if len(data) > MAX_HEADER_BYTES:
            raise self.error(
                f"the {self.kind}'s description would be over the limit of {MAX_HEADER_BYTES >> 20} MB. "
                "Give it fewer phrases or a smaller grammar."
            )
        return data

    def read(self, path: Path, source: object) -> Header:
        try:
            with path.open("rb") as file:
                return self.parse(file.read(min(path.stat().st_size, MAX_HEADER_BYTES + 1)), source)
        except OSError as error:
            raise self.damaged(source, f"{path.name}: {error.strerror}") from error

    def check_size(self, size: int, source: object) -> None:
        """Parsed JSON can take 25 times its size in memory."""
        if size > MAX_HEADER_BYTES:
            raise self.damaged(source, f"its description is over the limit of {MAX_HEADER_BYTES >> 20} MB")

    def parse(self, data: bytes, source: object) -> Header:
        self.check_size(len(data), source)
        try:
            document = json.loads(data)
        except (ValueError, RecursionError) as cause:
            raise self.damaged(source, "its description is not valid JSON") from cause
        if not isinstance(document, dict) or document.get("format") != f"vsr-{self.kind}":
            raise self.error(f"{source}: this is not a vsr-sdk {self.kind}. Check the path.")
        version = document.get("version")
        if isinstance(version, int) and version > self.version:
            raise self.error(
                f"{source}: the {self.kind} has format version {version}, and this vsr-sdk reads up to "
                f"version {self.version}. Upgrade vsr-sdk."
            )
        if not isinstance(version, int) or version < 1:
            raise self.damaged(source, f"{version!r} is no format version")
        checksum = document.pop("checksum", None)
        if (checksum is not None or version != 1) and checksum != _checksum(document):
            raise self.damaged(source, "its description does not match its checksum")
        try:
            for migrate in self.migrations[version - 1 :]:
                document = migrate(document)
            return self._validator.validate_python(document)
        except (AttributeError, LookupError, TypeError) as cause:
            raise self.damaged(source, f"its description is not that of version {version}") from cause
        except ValidationError as cause:
            problem = cause.errors()[0]
            raise self.damaged(source, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from cause

    @cached_property
    def _validator(self) -> TypeAdapter[Header]:
        return TypeAdapter(self.header)

    def damaged(self, source: object, cause: str) -> VsrError:
        return self.error(f"{source}: the {self.kind} is damaged ({cause}). Copy it again, or make it anew.")


def _checksum(document: Document) -> str:
    """Of the values, so that a change of line endings or indentation does no harm."""
    return sha256_of(json.dumps(document, sort_keys=True).encode())
