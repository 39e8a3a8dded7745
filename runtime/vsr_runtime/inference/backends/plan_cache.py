"""One graph's plan and timing cache on disk, by GPU and TensorRT version. A damaged file is rebuilt."""

import platform
import re
from pathlib import Path

from vsr_runtime.formats.digest import sha256_of
from vsr_runtime.inference.backends.cache_folder import CacheFolder, digest
from vsr_runtime.inference.backends.plan_builder import BUILD_VERSION, RANGES, build_plan
from vsr_runtime.inference.backends.tensorrt_library import TensorRt

CACHE_PATTERNS = ("*.plan", "*.sha256", "*.timing", "*.verified", "*.failed")


class PlanCache:
    def __init__(self, library: TensorRt, gpu: str | None, graph: Path, checksum: str) -> None:
        """`checksum` covers the graph. A TensorRT-RTX plan serves many GPUs, and needs none to build."""
        self._library, self._graph = library, graph
        self._folder = CacheFolder(graph.parent)
        made_for = (checksum, library.name, platform.system(), platform.machine(), RANGES, BUILD_VERSION)
        label = re.sub(r"[^a-z0-9.]+", "-", library.name.lower())
        self._plan = f"{graph.stem}.{label}.{digest(made_for, None if library.rtx else gpu)}.plan"
        # TensorRT's timings hold for any graph. TensorRT-RTX's compiled kernels are one plan's.
        self._timing = f"{label}.{digest(library.name, gpu, self._plan if library.rtx else None)}.timing"
        self._failure_note = f"{graph.stem}.{digest(self._plan, gpu)}.failed"
        self.plan_checksum = ""
        """Of the plan that `plan` last returned."""

    @property
    def path(self) -> Path | None:
        """The cached plan, if its checksum holds."""
        return self._folder.find(self._plan)

    def plan(self, rebuild: bool = False) -> bytes:
        if not rebuild and (path := self.path):
            plan = path.read_bytes()
        else:
            plan, timings = build_plan(self._library, self._graph, self.timings())
            self._folder.keep(self._plan, plan)
            self.keep_timings(timings)
        self.plan_checksum = sha256_of(plan)
        return plan

    def timings(self) -> bytes:
        path = self._folder.find(self._timing)
        return path.read_bytes() if path else b""

    def keep_timings(self, timings: bytes) -> None:
        if timings:
            self._folder.keep(self._timing, timings)

    @property
    def failure(self) -> str:
        """Why the last try on this GPU failed, if it did."""
        path = self._folder.find(self._failure_note)
        return path.read_text(encoding="utf-8") if path else ""

    def note_failure(self, reason: str) -> None:
        if reason != self.failure:
            self._folder.keep(self._failure_note, reason.encode())
