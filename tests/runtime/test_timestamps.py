import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vsr_runtime.vision.timestamps import rising
from vsr_sdk import VideoError

STEADY = [100 + index / 25 for index in range(20)]


def kept(timestamps):
    return {index: time for time, index in rising(zip(timestamps, range(len(timestamps)), strict=True))}


def test_a_repeated_or_slightly_backward_timestamp_is_a_dropped_frame():
    assert kept([0, 0, 0.04, 0.08, 0.07, 0.12, 0.12, 0.16]) == {1: 0, 2: 0.04, 3: 0.08, 5: 0.12, 7: 0.16}


@given(st.integers(0, 19), st.floats().filter(lambda time: not 30 < time < 170))
def test_one_wild_timestamp_costs_no_time_and_at_most_two_frames(place, wild):
    times = kept([*STEADY[:place], wild, *STEADY[place + 1 :]])
    assert len(times) >= 18 and all(time == STEADY[index] for index, time in times.items())


@given(st.integers(2, 18), st.floats(0.2, 1e9))
def test_time_goes_on_when_the_clock_is_set_back(place, step):
    times = kept([time - step * (index >= place) for index, time in enumerate(STEADY)])
    assert list(times.values()) == pytest.approx(STEADY, abs=1e-5)


def test_a_jump_ahead_that_lasts_is_a_hole():
    timestamps = [0, 0.04, 5, 5.04, 5.5, 6, 6.04]
    assert list(kept(timestamps).values()) == timestamps


@given(st.lists(st.floats() | st.floats(0, 1), max_size=25))
def test_whatever_came_before_steady_timestamps_are_followed_again(before):
    times = kept([*before, *STEADY])
    assert np.all(np.diff(list(times.values())) > 0)
    assert times.keys() >= set(range(len(before) + 5, len(before) + 20))


@pytest.mark.parametrize("timestamps", [[0] * 5, [-1] * 75, [math.nan] * 75, [0, *[0.04] * 74]])
def test_a_clock_that_stands_still_is_named(timestamps):
    with pytest.raises(VideoError, match=r"do not rise.*fps"):
        kept(timestamps)


def test_opencvs_timestamps_are_read_in_seconds_and_named_in_milliseconds(reader, frames):
    opencv, filmed = np.r_[0, 0:75] / 25, frames[np.r_[0, 0:75]]
    assert reader.read(filmed, timestamps=opencv) == reader.read(frames)
    with pytest.raises(VideoError, match="not ms"):
        reader.read(filmed, timestamps=opencv * 1000)
