from dataclasses import replace

import numpy as np
import pytest

from vsr_sdk import EnrolmentError
from vsr_train.enrolment.phrase_templates import make_templates
from vsr_train.training.validation import TorchEncoding


def test_many_phrases_stay_within_the_prompts_size_or_are_refused(enroll_takes):
    rng = np.random.default_rng(0)

    def templates_of(count):
        phrases = ["a" * (1 + index) for index in range(count)]
        takes = [replace(enroll_takes[0], words=(phrase,)) for phrase in phrases * 4]
        return make_templates(lambda _: TorchEncoding(rng.normal(size=(50, 54))), takes, phrases)

    templates = templates_of(150)
    assert set(templates.index.phrases) == set(range(150)) and templates.frames.size * 2 <= 280_000
    with pytest.raises(EnrolmentError, match="too many"):
        templates_of(400)
