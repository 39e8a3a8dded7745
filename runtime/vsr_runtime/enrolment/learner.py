"""What an enrolment learns with: an engine on the device, or a backbone that can also be tuned."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vsr_runtime.enrolment.recordings import Recording
from vsr_runtime.enrolment.user_text import ngrams_for
from vsr_runtime.errors import VsrError
from vsr_runtime.formats.calibration import Calibrations
from vsr_runtime.formats.headers import BackboneId
from vsr_runtime.formats.prompt_file import Prompt
from vsr_runtime.inference.encoding import Encode
from vsr_runtime.inference.engine import Engines
from vsr_runtime.progress import OnProgress
from vsr_runtime.text.labels import LeftOut
from vsr_runtime.user import User
from vsr_runtime.vision.lip_clip import CropSpec


@dataclass(frozen=True)
class Tuned:
    prompt: Prompt
    """With its tensors and their scores, and no phrases."""
    used: Sequence[Recording]
    strength: float = 1.0


class Learner(ABC):
    backbone: BackboneId
    crop: CropSpec
    rules: str | None
    """The backbone's grammar."""
    calibrations: Calibrations
    earlier: Prompt | None
    """The prompt to go on from."""
    ngram_counts: Mapping[str, int] | None = None
    """The n-grams of the earlier prompt and of any text."""
    obstacle: VsrError | None = None
    """Why it cannot tune."""

    @abstractmethod
    def encoder(self, prompt: Prompt) -> Encode:
        """The network with this prompt's tensors."""

    def tune(self, sentences: Sequence[Recording], left_out: list[LeftOut], on_progress: OnProgress) -> Tuned:
        """Raises `EnrolmentError` where no prompt helps."""
        assert self.obstacle is not None
        raise self.obstacle


class DeviceLearner(Learner):
    def __init__(
        self,
        engine: str | os.PathLike[str] | None,
        earlier: Prompt | None,
        obstacle: VsrError | None = None,
        text: Path | None = None,
    ) -> None:
        self.obstacle = obstacle
        user = User(Engines(engine, "auto").of(earlier), earlier)
        self._engine, manifest = user.engine, user.engine.manifest
        self.backbone, self.crop, self.rules = manifest.backbone, manifest.crop, manifest.grammar
        self.calibrations, self.earlier = user.engine.calibrations, earlier
        if text is not None:
            self.ngram_counts = Counter(user.prompt.header.habits) + ngrams_for(user.engine.folder, text)

    def encoder(self, prompt: Prompt) -> Encode:
        user = User(self._engine, prompt)
        user.require_features()
        return user.encode
