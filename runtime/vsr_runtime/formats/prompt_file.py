"""One user's `.npz`: their tensors in float16, their phrases, and how the enrolment scored. No pictures."""

import datetime
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tokenize import TokenError
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from vsr_runtime import VERSION
from vsr_runtime.arrays import Floats
from vsr_runtime.errors import PromptError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.calibration import CONFIDENCE_MIGRATIONS, Calibrations
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.headers import BackboneId, Format
from vsr_runtime.formats.manifest import Slot
from vsr_runtime.formats.scores import Enrolment
from vsr_runtime.formats.takes import OTHER, StoredTakes, TakeIndex, TemplateIndex, Templates
from vsr_runtime.limits import MAX_HEADER_BYTES, MAX_PROMPT_BYTES

_HEADER = "header"
USUAL_BYTES = 500_000
_TEMPLATE_ARRAYS = ("templates.projection", "templates.frames")
_TAKE_ARRAYS = ("takes.projection", "takes.frames")
_MAX_TENSORS = 10_000
_MOST_SHRINKAGE = 4
_ZIP_ENTRY = b"PK\x01\x02"
_NPY_PREFIX_BYTES = 128
_CORRUPTION = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(
        ValueError,
        TypeError,
        OverflowError,
        MemoryError,
        SyntaxError,
        TokenError,
    ),  # from an array's own header
)


@dataclass(frozen=True)
class PromptHeader:
    backbone: BackboneId
    method: str = "none"
    tensors: tuple[str, ...] = ()
    enrolment: Enrolment | None = None
    """Of the tensors, if there are any."""
    phrases: tuple[str, ...] = ()
    grammar: str | None = None
    """With `phrases`, what this user may say. If neither is given, the engine's default holds."""
    habits: dict[Annotated[str, Field(max_length=200)], Annotated[int, Field(gt=0, lt=2**53)]] | None = None
    """How often the user says each word, and each run of two or three."""
    confidence: Calibrations | None = None
    """It replaces the engine's."""
    takes: TakeIndex | None = None
    templates: TemplateIndex | None = None
    words: tuple[str, ...] = ()
    """Those that the tensors learned to read, beyond the backbone's own."""
    dictation: bool = False
    """Whether free text is read beside the phrases."""
    written_by: str | None = None
    written_on: str | None = None
    """The version of vsr-sdk and the day, which format version 3 records."""

    @property
    def reads_sentences(self) -> bool | None:
        """Whether a grammar or free text is read beside any phrases. None while nothing has settled it."""
        if self.phrases:
            return bool(self.grammar or self.dictation)
        return True if self.tensors or self.habits or self.grammar or self.dictation else None


FORMAT = Format("prompt", 3, PromptHeader, PromptError, CONFIDENCE_MIGRATIONS)


@dataclass(frozen=True, eq=False)
class Prompt:
    header: PromptHeader
    tensors: Mapping[str, Floats]
    source: str = "the prompt"
    takes: StoredTakes | None = None
    templates: Templates | None = None
    digest: str | None = None
    """Of the file that it was read from."""

    @property
    def size(self) -> int:
        return len(self.to_bytes())

    @property
    def learned(self) -> int:
        """How many corrections and takes of other speech it holds."""
        return sum(one.is_learned for one in self.takes.index.takes) if self.takes else 0

    @property
    def only_corrected(self) -> set[int]:
        """The places of the phrases whose takes are all corrections."""
        takes = self.takes.index.takes if self.takes else ()
        return {one.phrase for one in takes} - {one.phrase for one in takes if not one.corrected} - {OTHER}

    @property
    def recorded(self) -> dict[int, str]:
        """The phrases that have takes, by their place."""
        owners = [take.phrase for take in self.takes.index.takes] if self.takes else []
        owners += self.templates.index.phrases if self.templates else []
        return {place: self.header.phrases[place] for place in sorted(set(owners) - {OTHER})}

    @property
    def network(self) -> str:
        """Names the backbone together with these tensors."""
        tensors = (
            self.tensors[name].astype(np.float16, copy=False).tobytes() for name in sorted(self.tensors)
        )
        return sha256_of(b"".join([self.header.backbone.fingerprint.encode(), *tensors]))

    def to_bytes(self) -> bytes:
        own = (self.templates.projection, self.templates.frames) if self.templates else ()
        tensors = {**self.tensors, **dict(zip(_TEMPLATE_ARRAYS, own, strict=False))}
        arrays: dict[str, Any] = {name: tensor.astype(np.float16) for name, tensor in tensors.items()}
        if self.takes is not None:
            arrays |= zip(
                _TAKE_ARRAYS, (self.takes.projection.astype(np.float16), self.takes.packed), strict=True
            )
        header = replace(self.header, written_by=VERSION, written_on=datetime.date.today().isoformat())
        arrays[_HEADER] = np.frombuffer(FORMAT.dump(header), np.uint8)
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, array in arrays.items():
                entry = zipfile.ZipInfo(f"{name}.npy")
                # Tensors barely shrink, and unpacking them would double the time to change user.
                entry.compress_type = zipfile.ZIP_DEFLATED if name == _HEADER else zipfile.ZIP_STORED
                with archive.open(entry, "w") as file:
                    np.save(file, array)
        return buffer.getvalue()

    def save(self, path: Path, force: bool = False, replaces: str | None = None) -> str:
        """Only what can be read back is written. `replaces` is the digest that a file at `path` must have.

        Returns the new file's.
        """
        data = self.to_bytes()
        load_prompt(data, f"{path} was not written, as the new prompt is faulty")
        write_file(path, data, force, replaces)
        return sha256_of(data)

    def graph_inputs(self, backbone: BackboneId, slots: Sequence[Slot]) -> dict[str, Floats]:
        """The tensors, checked against an engine's slots and padded to them."""
        if self.header.backbone.fingerprint != backbone.fingerprint:
            raise PromptError(
                f"{self.source}: the prompt was made for the backbone {self.header.backbone}, and the engine "
                f"comes from {backbone}. Use that backbone's engine, or enrol again."
            )
        by_name = {slot.name: slot for slot in slots}
        for name, tensor in self.tensors.items():
            if name not in by_name:
                raise PromptError(
                    f"{self.source}: the engine has no slot for {name}. "
                    f"Export one with `vsr-sdk export --method {self.header.method}`."
                )
            if not by_name[name].holds(tensor.shape):
                raise PromptError(
                    f"{self.source}: {name} has shape {tensor.shape}, and the engine's slot has "
                    f"{by_name[name].shape}. Enrol again, or export with `--method {self.header.method}`."
                )
        return fill_slots(slots, self.tensors)


def fill_slots(slots: Sequence[Slot], tensors: Mapping[str, Floats]) -> dict[str, Floats]:
    """With no tensors, these inputs give exactly the base model."""
    inputs: dict[str, Floats] = {}
    for slot in slots:
        inputs[slot.name] = np.zeros(slot.shape, np.float32)
        tensor = tensors.get(slot.name)
        if tensor is not None:
            inputs[slot.name][tuple(map(slice, tensor.shape))] = tensor
        if slot.masked:
            filled = 0 if tensor is None else len(tensor)
            inputs[slot.mask_name] = (np.arange(slot.shape[0]) < filled).astype(np.float32)
    return inputs


def load_prompt(source: str | os.PathLike[str] | bytes, name: str = "the prompt's bytes") -> Prompt:
    data, name = (source, name) if isinstance(source, bytes) else (_read_file(Path(source)), str(source))
    arrays = _read_arrays(data, name)
    if _HEADER not in arrays:
        raise PromptError(f"{name}: this is not a vsr-sdk prompt. Make one with `vsr-sdk enroll`.")
    header = FORMAT.parse(arrays.pop(_HEADER).tobytes(), name)
    parts = (*(_TEMPLATE_ARRAYS if header.templates else ()), *(_TAKE_ARRAYS if header.takes else ()))
    if odd := sorted({*header.tensors, *parts} ^ set(arrays)):
        raise FORMAT.damaged(
            name, f"the tensor {odd[0]} is {'unexpected' if odd[0] in arrays else 'missing'}"
        )
    for key, tensor in arrays.items():
        if tensor.dtype != (wanted := "uint8" if key == _TAKE_ARRAYS[1] else "float16"):
            raise FORMAT.damaged(name, f"{key} is {tensor.dtype}, not {wanted}")
        if not np.isfinite(tensor).all():
            raise FORMAT.damaged(name, f"{key} holds NaN or infinite values")
    tensors = {key: arrays[key] for key in header.tensors}
    takes, templates = _takes(header, arrays, name), _templates(header, arrays, name)
    return Prompt(header, tensors, name, takes, templates, sha256_of(data))


def stored_version(path: Path) -> int:
    """The format version that a prompt which opens was written in."""
    return int(json.loads(_read_arrays(_read_file(path), str(path))[_HEADER].tobytes())["version"])


def _takes(header: PromptHeader, arrays: dict[str, np.ndarray], name: str) -> StoredTakes | None:
    if (index := header.takes) is None:
        return None
    projection, packed = (arrays[key] for key in _TAKE_ARRAYS)
    shaped = projection.ndim == packed.ndim == 2 and packed.size and len(packed) == sum(index.lengths)
    fitted = not index.scores or (
        shaped
        and len(index.scores) == len(index.takes)
        and projection.shape[1] <= len(projection) == 4 * packed.shape[1]
    )
    owners = {take.phrase for take in index.takes} - {OTHER}
    if not (shaped and fitted and owners == set(range(len(header.phrases)))):
        raise FORMAT.damaged(name, "its takes do not fit its phrases")
    return StoredTakes(index, packed, projection.astype(np.float32))


def _templates(header: PromptHeader, arrays: dict[str, np.ndarray], name: str) -> Templates | None:
    if (index := header.templates) is None:
        return None
    projection, frames = (arrays[key].astype(np.float32) for key in _TEMPLATE_ARRAYS)
    width = frames.shape[-1] if frames.ndim else 0
    shapes = ((1 + len(index.tokens), width), (sum(index.lengths), width))
    counted = 0 < len(index.phrases) == len(index.lengths) and max(index.phrases) < len(header.phrases)
    bounded = counted and len(index.lengths) * max(index.lengths) * width * 4 <= MAX_PROMPT_BYTES
    if not (bounded and index.tokens and (projection.shape, frames.shape) == shapes):
        raise FORMAT.damaged(name, "its templates do not fit its phrases")
    return Templates(index, frames, projection)


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_PROMPT_BYTES or not path.is_file():
                raise _too_large(str(path))
            return file.read()
    except OSError as error:
        raise PromptError(f"{path}: cannot open the prompt ({error.strerror}). Check the path.") from error


def _read_arrays(data: bytes, name: str) -> dict[str, np.ndarray]:
    if not data.startswith(b"PK"):
        cause = "the file is empty" if not data else "this is not a vsr-sdk prompt"
        raise PromptError(f"{name}: {cause}. Make a prompt with `vsr-sdk enroll`.")
    if data.count(_ZIP_ENTRY) > _MAX_TENSORS:  # opening the archive would list them all
        raise FORMAT.damaged(name, f"it has over {_MAX_TENSORS:,} parts")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_sizes(archive.infolist(), len(data), name)
            # With a size, `read` unpacks no more than the archive has promised.
            parts = {one.filename: archive.open(one).read(one.file_size) for one in archive.infolist()}
        return {
            part.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(content))
            for part, content in parts.items()
        }
    except _CORRUPTION as error:
        raise FORMAT.damaged(name, "it is truncated or corrupt") from error


def _check_sizes(members: Sequence[zipfile.ZipInfo], file_bytes: int, name: str) -> None:
    """Memory stays in proportion to the file: only the header is text, and tensors barely shrink."""
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise FORMAT.damaged(name, "it is packed in an unknown way")
    header = sum(member.file_size for member in members if member.filename == f"{_HEADER}.npy")
    tensors = sum(member.file_size for member in members) - header
    FORMAT.check_size(header - _NPY_PREFIX_BYTES, name)
    if tensors > MAX_PROMPT_BYTES:
        raise _too_large(name)
    if tensors > max(_MOST_SHRINKAGE * file_bytes, MAX_HEADER_BYTES):
        raise FORMAT.damaged(name, f"its tensors unpack to over {_MOST_SHRINKAGE} times the file's size")


def _too_large(name: str) -> PromptError:
    return PromptError(f"{name}: this is no prompt file within the limit of {MAX_PROMPT_BYTES >> 20} MB.")
