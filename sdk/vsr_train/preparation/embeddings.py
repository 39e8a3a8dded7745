"""Each clip's face embedding. They identify people, so they lie outside the corpus and only during a run."""

import io
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from uuid import uuid4

import numpy as np

from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.progress import OnProgress, Progress
from vsr_train.preparation.clustering import Groups
from vsr_train.preparation.face_chips import chips_of
from vsr_train.preparation.face_network import EMBEDDING_SIZE, FaceNetwork
from vsr_train.preparation.workers import Workers

_BATCH, _BATCHES_PER_FILE = 16, 16
_ROW = np.dtype([("key", "U24"), ("embedding", "f4", EMBEDDING_SIZE), ("variance", "f4")])


class Embeddings:
    """Clips are known by keys that hold on every machine. One that shows no face has NaN."""

    def __init__(self, corpus: Path) -> None:
        self._folder = corpus.resolve().with_name(f"{corpus.resolve().name}.preparing")

    def make(
        self,
        clips: Sequence[tuple[str, Path]],
        network: FaceNetwork,
        workers: Workers,
        on_progress: OnProgress,
    ) -> None:
        done = {key for path in self._files() for key in np.load(path)["key"].tolist()}
        keys = {path: _short(key) for key, path in clips if _short(key) not in done}
        found, rows, count = workers.each(chips_of, keys), [], 0
        while batch := list(islice(found, _BATCH)):
            chips = np.concatenate([chips for _, chips in batch])
            values = network.embed(chips) if len(chips) else np.zeros((0, EMBEDDING_SIZE))
            ends = np.cumsum([len(chips) for _, chips in batch])
            for (path, _), own in zip(batch, np.split(values, ends[:-1]), strict=True):
                moments = (own.mean(axis=0), own.var(axis=0).sum()) if len(own) else (np.nan, np.nan)
                rows.append((keys[path], *moments))
            count += len(batch)
            if len(rows) >= _BATCH * _BATCHES_PER_FILE or count == len(keys):
                buffer = io.BytesIO()
                np.save(buffer, np.array(rows, _ROW))
                write_file(self._folder / f"faces-{uuid4().hex}.npy", buffer.getvalue())
                rows = []
            on_progress(Progress("finding speakers", count, len(keys)))

    def of(self, keys: Sequence[str]) -> Groups:
        places = {_short(key): index for index, key in enumerate(keys)}
        values = np.full((len(keys), EMBEDDING_SIZE), np.nan, np.float32)
        variances = np.full(len(keys), np.nan, np.float32)
        for path in self._files():
            for key, embedding, variance in np.load(path):
                if key in places:
                    values[places[key]], variances[places[key]] = embedding, variance
        return Groups.of_clips(values, variances)

    def clear(self) -> None:
        for path in (*self._files(), *self._folder.glob(".*.partial")):
            path.unlink()
        with suppress(OSError):
            self._folder.rmdir()

    def _files(self) -> list[Path]:
        return sorted(self._folder.glob("faces-*.npy"))


def _short(key: str) -> str:
    return sha256_of(key.encode(errors="backslashreplace"))[:24]
