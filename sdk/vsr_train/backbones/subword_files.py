"""A SentencePiece tokenizer in Auto-AVSR's layout: a `.model`, and a units file that numbers the pieces."""

from pathlib import Path

from sentencepiece import SentencePieceProcessor

from vsr_runtime.errors import BackboneError
from vsr_runtime.limits import MAX_TEXT_BYTES
from vsr_runtime.text.text_file import read_text
from vsr_runtime.text.tokenizer import BLANK, CHARACTERS, END, Subwords

LFS_POINTER = b"version https://git-lfs"
_WHERE = "It is the folder spm/unigram of github.com/mpc001/auto_avsr."


def read_subwords(folder: Path) -> Subwords:
    if not folder.is_dir():
        raise BackboneError(f"{folder}: the tokenizer is a folder, and this is none. {_WHERE}")
    model_file, units_file = _only(folder, ".model"), _only(folder, "units.txt")
    units = _read_units(units_file)
    if model_file.stat().st_size > MAX_TEXT_BYTES:
        raise BackboneError(f"{model_file}: this is too large for a SentencePiece model. {_WHERE}")
    model = model_file.read_bytes()
    if model.startswith(LFS_POINTER):
        raise BackboneError(f"{model_file}: this is a Git LFS pointer, not the file. Run `git lfs pull`.")
    try:
        processor = SentencePieceProcessor(model_proto=model)
        pieces = {processor.id_to_piece(index) for index in range(len(processor))}
    except RuntimeError as error:
        raise BackboneError(f"{model_file}: this is no SentencePiece model. Download it again.") from error
    if 2 * len(pieces.intersection(units)) < len(units):
        raise BackboneError(f"{folder}: {model_file.name} and {units_file.name} are not a pair. {_WHERE}")
    return Subwords([CHARACTERS[BLANK], *units, END], model)


def _only(folder: Path, ending: str) -> Path:
    found = [path for path in sorted(folder.iterdir()) if path.name.lower().endswith(ending)]
    found = [path for path in found if path.is_file() and not path.name.startswith(".")]
    if len(found) != 1:
        raise BackboneError(f"{folder}: a tokenizer has one *{ending}, and this has {len(found)}. {_WHERE}")
    return found[0]


def _read_units(path: Path) -> list[str]:
    """In the order of their numbers, which run from 1."""
    numbered = []
    for line, text in enumerate(read_text(path, BackboneError).splitlines(), start=1):
        if cells := text.split():
            if len(cells) != 2 or not (cells[1].isascii() and cells[1].isdigit() and len(cells[1]) < 10):
                raise BackboneError(f"{path}: line {line} is not a piece and its number. {_WHERE}")
            numbered.append((int(cells[1]), cells[0]))
    numbered.sort()
    if not numbered or [number for number, _ in numbered] != list(range(1, len(numbered) + 1)):
        raise BackboneError(f"{path}: the pieces are not numbered 1, 2, 3 and so on. Download it again.")
    return [piece for _, piece in numbered]
