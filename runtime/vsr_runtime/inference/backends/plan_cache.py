"""Plans and their timing data on disk, by graph, GPU and TensorRT version. What is damaged is made again."""

import hashlib
import os
import platform
import re
from contextlib import suppress
from pathlib import Path

from vsr_runtime.errors import OutputError
from vsr_runtime.formats.atomic import write_file
from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.formats.manifest import BUILT_IN_ENGINES
from vsr_runtime.inference.backends.plan_builder import RANGES, build_plan
from vsr_runtime.inference.backends.tensorrt_library import TensorRt

CACHE_PATTERNS = ("*.plan", "*.sha256", "*.timing", "*.verified", "*.failed")


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "vsr-sdk"


class PlanCache:
    """One graph's. It lies in the engine's folder, or in the user's cache if that is not theirs to write."""

    def __init__(self, library: TensorRt, gpu: str | None, graph: Path, checksum: str) -> None:
        """`checksum` covers the graph. A TensorRT-RTX plan serves many GPUs, and needs none to build."""
        self._library, self._graph = library, graph
        built_in = graph.parent.parent == BUILT_IN_ENGINES
        self._folders = [user_cache()] if built_in else [graph.parent, user_cache()]
        made_for = (checksum, library.name, platform.system(), platform.machine(), RANGES)
        label = re.sub(r"[^a-z0-9.]+", "-", library.name.lower())
        self._plan = f"{graph.stem}.{label}.{_digest(made_for, None if library.rtx else gpu)}.plan"
        # TensorRT's timings hold for any graph. TensorRT-RTX's compiled kernels are one plan's.
        self._timing = f"{label}.{_digest(library.name, gpu, self._plan if library.rtx else None)}.timing"
        self._gpu, self._plan_checksum = gpu, ""

    @property
    def path(self) -> Path | None:
        """The plan that is whole, if there is one."""
        return self._whole(self._plan)

    def plan(self, rebuild: bool = False) -> bytes:
        if not rebuild and (path := self.path):
            plan = path.read_bytes()
        else:
            plan, timings = build_plan(self._library, self._graph, self.timings())
            self._keep(self._plan, plan)
            self.keep_timings(timings)
        self._plan_checksum = sha256_of(plan)
        return plan

    def timings(self) -> bytes:
        path = self._whole(self._timing)
        return path.read_bytes() if path else b""

    def keep_timings(self, timings: bytes) -> None:
        if timings:
            self._keep(self._timing, timings)

    @property
    def verified(self) -> bool:
        """Whether the very plan that was last given has agreed with the CPU on this GPU."""
        return any(os.path.isfile(folder / self._mark) for folder in self._folders)  # noqa: PTH113 (never raises)

    def mark_verified(self) -> None:
        self._write({self._mark: b""})

    @property
    def failure(self) -> str:
        """Why the last try on this GPU failed, if it did."""
        path = self._whole(self._failure_note)
        return path.read_text(encoding="utf-8") if path else ""

    def note_failure(self, reason: str) -> None:
        if reason != self.failure:
            self._keep(self._failure_note, reason.encode())

    @property
    def _failure_note(self) -> str:
        return f"{self._graph.stem}.{_digest(self._plan, self._gpu)}.failed"

    @property
    def _mark(self) -> str:
        return f"{self._graph.stem}.{_digest(self._plan_checksum, self._gpu)}.verified"

    def _whole(self, name: str) -> Path | None:
        for folder in self._folders:
            with suppress(OSError):
                if (folder / f"{name}.sha256").read_bytes() == sha256_of(folder / name).encode():
                    return folder / name
        return None

    def _keep(self, name: str, content: bytes) -> None:
        self._write({name: content, f"{name}.sha256": sha256_of(content).encode()})

    def _write(self, files: dict[str, bytes]) -> None:
        """With nowhere to write, the plan still runs, and is built again the next time."""
        for folder in self._folders:
            with suppress(OutputError):
                for name, content in files.items():
                    write_file(folder / name, content)
                return


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]
