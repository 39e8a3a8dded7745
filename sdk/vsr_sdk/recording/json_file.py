"""A small typed record, kept as JSON in a user's folder."""

from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from vsr_runtime.errors import LabelError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.text.text_file import read_text

Record = TypeVar("Record")


class JsonFile(Generic[Record]):
    def __init__(self, path: Path, kind: type[Record]) -> None:
        self.path, self._adapter = path, TypeAdapter(kind)

    def read(self) -> Record | None:
        """None if there is no file."""
        if not self.path.exists():
            return None
        try:
            return self._adapter.validate_json(read_text(self.path, LabelError))
        except ValidationError as error:
            raise LabelError(
                f"{self.path}: the file is damaged, or another program's. Move it away: the rest will stay."
            ) from error

    def write(self, record: Record) -> None:
        write_file(self.path, self._adapter.dump_json(record, indent=2))
