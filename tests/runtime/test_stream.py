import json
import tracemalloc
from dataclasses import replace
from itertools import chain, pairwise, repeat
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from rapidfuzz.distance import Levenshtein

from helpers import CLIP, PROMPT, SAID, cli, write_video
from vsr_runtime.streaming import pipeline
from vsr_runtime.streaming.span_reader import SpanReader
from vsr_runtime.streaming.speech import Speech
from vsr_runtime.vision.movement import moving_frames
from vsr_runtime.vision.tracker import FaceTracker
from vsr_sdk import Endpointing, LipClip, NoFaceError, PhraseBook, Recognizer, Stream, VideoError

SPEECH = np.s_[14:58]


@pytest.fixture(scope="module")
def alice():
    """Default settings, and the engine's whole grammar."""
    return Recognizer(prompt=PROMPT)


@pytest.fixture(scope="module")
def once(alice, lips):
    return alice.read(lips)


def texts(updates):
    return [update.text for update in updates if update.final]


def is_said(text):
    """But for one word, since the drawn face shows some faintly."""
    return Levenshtein.distance(text.split(), SAID.split()) <= 1


def pushed(stream, frames, start=0.0):
    return [update for tick, frame in enumerate(frames) for update in stream.push(frame, start + tick / 25)]


def test_partials_grow_into_a_final_with_the_callers_times_soon_after_the_last_word(alice, frames, once):
    stream, updates = alice.start_stream(), []
    for tick, frame in enumerate(chain(frames, repeat(frames[-1], 10))):
        updates += [(1000 + tick / 25, update) for update in stream.push(frame, 1000 + tick / 25)]
    *partials, (when, final) = updates
    assert {one.kind for _, one in partials} == {"partial"} and partials[-1][1].text.startswith("place green")
    assert final.text == SAID and final.calibrated and not stream.close()
    assert (final.start, final.end) == pytest.approx(
        (1000 + once.words[0].start, 1000 + once.words[-1].end), abs=0.1
    )
    assert when - final.end < 0.45


def test_a_push_runs_the_network_for_a_partial_only_if_it_runs_it_for_nothing_else(
    alice, frames, monkeypatch
):
    passes = []
    for name in ("read", "so_far"):
        work = getattr(SpanReader, name)
        monkeypatch.setattr(
            SpanReader, name, lambda *given, w=work: passes[-1].append(w.__name__) or w(*given)
        )
    monkeypatch.setattr(pipeline, "_FRAMES_BETWEEN_PARTIALS", 1)
    stream = alice.start_stream()
    for tick, frame in enumerate(frames):
        passes.append([])
        stream.push(frame, tick / 25)
    assert ["read"] in passes and {tuple(one) for one in passes if "so_far" in one} == {("so_far",)}


def test_dropped_frames_and_another_rate_lose_no_sentence(alice, frames):
    times = np.delete(np.arange(180) / 30, np.s_[::7])
    filmed = np.concatenate([frames, frames])[(times * 25).round().astype(int)]
    assert list(map(is_said, texts(alice.stream(iter(filmed), timestamps=times)))) == [True, True]


def test_a_lost_face_a_hidden_mouth_and_a_stall_are_events_and_reading_goes_on(alice, frames):
    covered = frames[:20].copy()
    covered[:, 160:205, 100:190] = (200, 170, 120)
    stream = alice.start_stream(partials=False)
    updates = pushed(stream, [*frames[:5], *np.full_like(frames[:20], 90), *frames[:9], *covered, *frames])
    updates += pushed(stream, frames, start=3600) + stream.close()
    kinds = [update.text or update.kind for update in updates]
    visible = "mouth visible"
    assert kinds == ["face lost", visible, "mouth hidden", visible, SAID, "frames missing", visible, SAID]
    assert updates[0].start == pytest.approx(0.2, abs=0.05) and "covered" in updates[2].message
    assert 3600 < updates[-1].start < 3601


def test_a_sentence_whose_end_is_hidden_is_never_completed_by_guesswork(alice, frames):
    (final,) = (one for one in alice.stream([*frames[:52], *np.full_like(frames[:20], 90)]) if one.final)
    assert (final.text, final.reason) == ("", "interrupted") and final.alternatives


def test_a_larger_face_that_leans_in_is_not_followed(alice, frames):
    height, width = frames.shape[1:3]
    wide = np.full((150, height, 2 * width, 3), 90, np.uint8)
    wide[:, :, :width] = np.concatenate([frames, frames])
    wide[40:, :, width:] = cv2.resize(frames[0, 30:-30, 30:-30], (width, height))
    assert texts(alice.stream(wide)) == [SAID, SAID]


def test_a_still_face_gives_nothing_and_takes_no_more_memory_as_time_passes(alice, frames):
    noisy = np.clip(frames[0] + np.random.default_rng(0).normal(0, 4, (9, *frames[0].shape)), 0, 255).astype(
        np.uint8
    )
    stream, held = alice.start_stream(), []
    tracemalloc.start()
    for round_ in range(3):
        assert pushed(stream, (noisy[tick % 9] for tick in range(90)), 3.6 * round_) == []
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] - held[1] < 200_000


def test_push_to_talk_reads_only_what_is_said_while_it_is_held(alice, frames):
    stream = alice.start_stream(push_to_talk=True, partials=False)
    assert pushed(stream, frames) == [] == stream.release()
    stream.press()
    assert pushed(stream, [*frames, *repeat(frames[-1], 25)], 3) == []
    assert texts(stream.release()) == [SAID] and stream.close() == []
    with pytest.raises(VideoError, match="push_to_talk=True"):
        alice.start_stream().press()


def test_free_speech_without_a_rest_is_read_in_parts(lips):
    crops = np.concatenate([lips.crops[:14], *[lips.crops[SPEECH]] * 4, lips.crops[58:]])
    whole = Recognizer(prompt=PROMPT, free=True)
    cut = whole.with_options(endpointing=Endpointing(longest=4)).read(LipClip(crops))
    assert len(cut.utterances) > 1 == len(whole.read(LipClip(crops)).utterances)
    assert all(a.end <= b.start for a, b in pairwise(cut.utterances)) and cut.text.endswith("three again")
    assert all(one.end - one.start <= 4 for one in cut.utterances)


def test_a_command_inside_unbroken_talk_is_not_a_command(alice, lips):
    talk = lips.crops[SPEECH][::-1]
    assert alice.read(LipClip(np.concatenate([talk, lips.crops[SPEECH], talk]))).text == ""


def test_words_that_pass_for_a_hesitation_are_read_whole(alice, lips):
    moving = np.array(moving_frames(lips.crops))
    moving[30:48] = False
    speech, reader = Speech.of(lips, moving.tolist()), alice.span_reader
    assert not reader.read(replace(speech, uncut=None)).finals[0].text
    assert reader.read(speech).finals[0].text == SAID
    book = PhraseBook(PROMPT)
    book.correct(reader.read(replace(speech, uncut=None)).finals[0], None)
    assert not alice.with_prompt(book.to_bytes()).span_reader.read(speech).finals[0].text


def test_a_hesitation_does_not_end_the_sentence_and_counts_in_its_times(alice, frames, once):
    at = round(25 * once.words[3].start)
    paused = [*frames[:at], *repeat(frames[at], 25), *frames[at:]]
    (final,) = (one for one in alice.stream(paused) if one.final)
    assert final.text == alice.read(paused).text and is_said(final.text)
    assert final.end == pytest.approx(once.words[-1].end + 1, abs=0.1)
    hasty = alice.with_options(endpointing=Endpointing(unfinished_pause=0.5, open_pause=0.5))
    assert not any(map(is_said, texts(hasty.stream(paused))))


def test_resting_frames_around_the_speech_change_nothing(alice, lips):
    padded = (np.pad(lips.crops, [(0, count), (0, 0), (0, 0)], "edge") for count in (125, 126, 500))
    assert {alice.read(LipClip(crops)) for crops in padded} == {alice.read(LipClip(lips.crops))}


def test_a_span_takes_one_pass_of_the_network(alice, lips, monkeypatch):
    graphs, passes = alice._engine.graphs, []
    monkeypatch.setattr(
        graphs, "encode", lambda *given, encode=graphs.encode: passes.append(1) or encode(*given)
    )
    assert alice.read(lips).text == SAID and len(passes) == 1


def test_repeated_backward_and_wild_timestamps_cost_a_frame_each(alice, frames):
    times = np.arange(150) / 25
    times[[1, 40, 80, 100]] = 0, times[38], 1e6, np.nan
    times[120:] -= 500
    stream = alice.start_stream()
    updates = [
        one
        for frame, time in zip([*frames, *frames], times.tolist(), strict=True)
        for one in stream.push(frame, time)
    ]
    assert texts(updates + stream.close()) == [SAID, SAID]


def test_a_face_that_was_seen_beside_the_users_never_takes_over(alice, frames):
    wall, user = np.full_like(frames[0], 90), frames[0]
    left = [user] * 30 + [wall] * 4 + [user] * (26 + len(frames))
    right = [wall] * 18 + [frames[0]] * 42 + list(frames)
    assert not any(texts(alice.stream(map(np.hstack, zip(left, right, strict=True)))))


def test_another_face_in_the_speakers_place_is_an_event_and_ends_the_utterance(alice, frames):
    other = [
        np.ascontiguousarray(255 * (frame[:, ::-1] / 255) ** (0.6, 1.3, 1.6)).astype(np.uint8)
        for frame in frames
    ]
    moved = [
        np.roll(frame, 150, axis=1)
        for frame in np.pad(other[35:], [(0, 0), (0, 0), (0, 200), (0, 0)], "edge")
    ]
    updates = list(alice.stream([*np.pad(frames[:35], [(0, 0), (0, 0), (0, 200), (0, 0)], "edge"), *moved]))
    assert "face changed" in [one.kind for one in updates] and not any(texts(updates))


def test_a_picture_that_freezes_and_jumps_is_missing_frames_and_a_slow_camera_is_not(alice, frames):
    order = np.arange(75)
    order[30:45] = 30
    frozen = list(alice.stream(frames[order]))
    assert "frames missing" in [one.kind for one in frozen] and not any(texts(frozen))
    slow = list(alice.stream(frames[np.arange(90) // 2 * 5 // 3], fps=30, partials=False))
    assert [(one.kind, one.text) for one in slow] == [("final", SAID)]


def test_a_silent_face_beside_a_speaker_names_the_region_that_reads_the_speaker(alice, frames):
    larger = cv2.resize(frames[0, 25:-25, 25:-25], frames.shape[2:0:-1])
    call = [np.hstack([larger, frame]) for frame in frames]
    result = alice.read(call)
    (event,) = result.events
    region = tuple(map(int, event.message.partition("--region ")[2].split()[0].split(",")))
    assert (result.text, event.kind, alice.read(call, region=region).text) == ("", "other face", SAID)


def test_two_sentences_in_a_short_clip_are_both_read(alice, lips):
    assert alice.read(LipClip(np.concatenate([lips.crops] * 2))).text == f"{SAID} {SAID}"


def test_a_long_video_gets_subtitles_and_its_gaps_are_told(frames, tmp_path, once):
    video = write_video(tmp_path / "long.mp4", [*frames, *np.full_like(frames[:50], 90), *frames, *frames])
    result = cli("read", video, "--prompt", PROMPT, "--format", "srt")
    cues = [cue.splitlines() for cue in result.stdout.strip().split("\n\n")]
    assert [(number, text) for number, _, text in cues] == [("1", SAID), ("2", SAID), ("3", SAID)]
    assert float(cues[2][1][6:12].replace(",", ".")) == pytest.approx(8 + once.words[0].start, abs=0.1)
    assert "at 3.0 s, the face is lost" in result.stderr


def test_a_long_video_without_a_face_is_an_error(reader, frames):
    with pytest.raises(NoFaceError, match="throughout"):
        reader.read(repeat(np.full_like(frames[0], 90), 250))


def test_live_captions_a_video_played_as_a_camera():
    lines = cli("live", "--camera", CLIP, "--prompt", PROMPT, "--format", "json").stdout.splitlines()
    updates = [(update["kind"], update["text"]) for update in map(json.loads, lines)]
    assert updates[0][0] == "partial" and updates[-1] == ("final", SAID)
    assert "cannot be opened" in cli("live", "--camera", 99, status=1).stderr


def test_an_apps_own_landmarks_replace_the_tracker(alice, frames, monkeypatch):
    tracker, size = FaceTracker(), frames.shape[2:0:-1]
    points = [(tracker.track(frame).points + 0.5) / size for frame in frames]
    for model in ("fit_mesh", "detect_faces", "detect_near"):
        monkeypatch.setattr(f"vsr_runtime.vision.tracker.{model}", None)
    bystander = [SimpleNamespace(x=x, y=y) for x, y in points[0] * 0.3]
    results = [
        SimpleNamespace(face_landmarks=[bystander, [SimpleNamespace(x=x, y=y) for x, y in one]])
        for one in points
    ]
    assert alice.read(frames, landmarks=results).text == SAID
    (text,) = texts(alice.stream(frames, landmarks=[*points[:30], None, *points[31:]]))
    assert is_said(text)
    for landmarks, cause in (
        ([points[0] * size], "not in pixels"),
        ([points[0][:68]], "478"),
        (points[:2], "fewer"),
    ):
        with pytest.raises(VideoError, match=cause):
            alice.read(frames, landmarks=landmarks)


def test_a_hole_of_more_than_eight_frames_is_never_read_across(alice, frames):
    kept = np.delete(np.arange(75), np.s_[30:39])
    updates = list(alice.stream(frames[kept], timestamps=kept / 25, partials=False))
    assert "frames missing" in [update.kind for update in updates] and not any(texts(updates))
    with pytest.raises(VideoError, match="frames are missing"):
        alice.read(frames[kept], timestamps=kept / 25)


@pytest.mark.parametrize("cut", range(30, 50, 4))
def test_no_part_of_a_sentence_beside_a_gap_is_a_command(frames, cut):
    words, gap = SAID.split(), np.full_like(frames[:20], 90)
    parts = [" ".join(part) for at in range(1, 6) for part in (words[:at], words[at:])]
    reader = Recognizer(prompt=PROMPT, phrases=parts)
    updates = reader.stream([*frames[:cut], *gap, *frames[cut:]], partials=False)
    assert {(one.text, one.reason) for one in updates if one.final} == {("", "interrupted")}


def test_a_release_gives_the_holds_finals_even_if_the_face_was_lost(alice, frames):
    stream, gap = alice.start_stream(push_to_talk=True), np.full_like(frames[:20], 90)
    stream.press()
    assert texts(pushed(stream, [*frames, *gap, *frames[:15]])) == [] and texts(stream.release()) == [SAID]
    pushed(stream, gap, 4.4)
    stream.press()
    assert [final.reason for final in stream.close()] == ["interrupted"]
    assert texts(pushed(stream, frames) + stream.close()) == []


def test_a_slow_start_a_new_frame_size_and_a_flickering_face_stop_nothing(alice, frames):
    stream, larger = alice.start_stream(), [cv2.resize(frame, None, fx=2, fy=2) for frame in frames]
    stream.push(frames[0], -9)
    assert texts(pushed(stream, [*larger[:12], *frames])) == [SAID]
    flickering = [np.full_like(frame, 90) if tick % 3 == 2 else frame for tick, frame in enumerate(frames)]
    assert texts(pushed(alice.start_stream(), flickering * 2)) == [SAID, SAID]


def test_a_new_reader_reads_the_whole_of_the_sentence_under_way_on_the_same_face(frames):
    larger = cv2.resize(frames[0, 30:-30, 30:-30], frames.shape[2:0:-1])
    wide = [np.hstack([frame, larger if tick > 15 else 0 * larger]) for tick, frame in enumerate(frames)]
    stream = Recognizer(prompt=PROMPT, phrases=["bin red now"]).start_stream(partials=False)
    updates = pushed(stream, wide[:45])
    updates += stream.switch(Recognizer(prompt=PROMPT, phrases=[SAID, "bin red now"]))
    seen = stream.preview()
    assert texts(updates + pushed(stream, wide[45:], 1.8) + stream.close()) == [SAID]
    assert seen.speaking and seen.problem is None and seen.crop.shape == (96, 96)
    assert seen.face[0] < seen.lips[:, 0].min() < seen.face[0] + seen.face[2] < 288 < seen.other_face[0]


@pytest.mark.parametrize("fps", [25, 10])
def test_with_no_reader_a_stream_gives_each_span_and_a_hesitation_need_not_end_it(frames, fps):
    said = np.r_[0:36, [36] * 30, 36:75, [74] * 50]
    times, stream = np.arange(round(len(said) * fps / 25)) / fps, Stream()
    stream.record(Endpointing(open_pause=1.5))
    assert [one for time in times for one in stream.push(frames[said[int(time * 25)]], 100 + time)] == []
    (segment,) = stream.segments()
    assert 100 <= segment.start < 100.6 and 103.5 < segment.end < 104.4
    assert len(segment.clip) == round(25 * (segment.end - segment.start)) > len(segment.speech)
