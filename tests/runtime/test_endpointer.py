from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vsr_runtime.decoding.hypothesis import Completion
from vsr_runtime.streaming.endpointer import Endpointer, Endpointing
from vsr_runtime.vision.lip_clip import Framing
from vsr_sdk import VideoError

RUNS = st.lists(st.tuples(st.sampled_from([True, False, None]), st.integers(1, 60)), max_size=12)
FRAMES = RUNS.map(lambda runs: [moving for moving, count in runs for _ in range(count)])
COMPLETIONS = st.sampled_from(Completion)


def spans(frames, completion, options=Endpointing(), held=False):  # noqa: B008
    """Each span, with the frame at which it was given."""
    endpointer, found = Endpointer(options, held), []
    for tick, moving in enumerate(frames):
        kept_from = endpointer.keep_from
        if endpointer.push(moving):
            endpointer.tell(completion)
        if span := endpointer.take():
            found.append((span, tick))
            assert span.start >= kept_from
    last = endpointer.finish()
    return found + ([(last, len(frames))] if last else [])


@given(FRAMES, COMPLETIONS)
def test_spans_are_in_order_never_overlap_and_hold_every_real_movement(frames, completion):
    found = [span for span, _ in spans(frames, completion)]
    assert all(a.end <= b.start for a, b in pairwise(found))
    assert all(0 <= span.start < span.end <= len(frames) for span in found)
    for tick in range(len(frames) - 2):
        if all(frames[tick : tick + 3]):
            assert any(span.start <= tick < span.end for span in found)


@given(FRAMES, COMPLETIONS, st.integers(Framing.lead, 300), st.integers(40, 300))
def test_rest_before_and_after_only_moves_the_spans(frames, completion, before, after):
    def relative(lead, trail):
        found = spans([False] * lead + frames + [False] * trail, completion)
        return [(span.start - lead, span.end - lead) for span, _ in found]

    assert relative(before, after) == relative(Framing.lead, 40)


@pytest.mark.parametrize(
    ("completion", "rest"), [(Completion.COMPLETE, 7), (Completion.OPEN, 18), (Completion.UNFINISHED, 38)]
)
def test_it_waits_longer_the_less_finished_the_sentence_is(completion, rest):
    speech = [True] * 20
    assert len(spans([*speech, *[False] * (rest - 1), *speech], completion)) == 1
    (_, given_at), _ = spans([*speech, *[False] * rest, *speech], completion)
    assert given_at == len(speech) + rest - 1


def test_speech_soon_after_a_movement_that_was_no_speech_keeps_its_whole_lead():
    _, (speech, _) = spans([True] * 5 + [False] * 11 + [True] * 30, Completion.NO_SPEECH)
    assert speech.start == 16 - Framing.lead


def test_its_times_are_options():
    frames = [True] * 20 + [False] * 50 + [True] * 20
    assert len(spans(frames, Completion.UNFINISHED, Endpointing(unfinished_pause=3))) == 1
    with pytest.raises(VideoError, match="pause must be"):
        Endpointing(pause=0)


@pytest.mark.parametrize(("rest", "lulls"), [(1, []), (2, [(27, 20)]), (6, [(27, 20)]), (7, [])])
def test_a_rest_too_short_to_end_a_span_is_offered_once_as_a_lull(rest, lulls):
    endpointer, found = Endpointer(Endpointing()), []
    for tick, moving in enumerate([True] * 20 + [False] * rest + [True] * 20):
        endpointer.push(moving)
        found += [(tick, lull)] if (lull := endpointer.lull()) else []
    assert found == lulls


def test_unseen_frames_are_no_rest_and_a_twitch_is_no_speech():
    assert len(spans([True] * 9 + [None] * 20 + [True] * 9, Completion.COMPLETE)) == 1
    assert spans([True] * 2 + [False] * 20, Completion.COMPLETE) == []


@given(FRAMES)
def test_no_rest_ends_a_held_span(frames):
    assert len(spans(frames, Completion.COMPLETE, Endpointing(longest=59), held=True)) <= 1
