from browser import chromium, frames_of, serving, studio_of
from helpers import SHARED, needs_real_video, rows_of

pytestmark = needs_real_video
PERSON = SHARED / "commands/p1"


def test_a_real_person_records_two_phrases_hands_free_and_is_captioned(reader, tmp_path):
    def takes(folder, text):
        return [frames_of(PERSON / folder / name) for name, own in rows_of(PERSON / folder) if own == text]

    phrases = ["stop navigation", "thank you"]
    with (
        studio_of(reader, tmp_path / "clips", phrases) as studio,
        serving(studio) as server,
        chromium(tmp_path) as page,
    ):
        page.open(server.url)
        page.rest(takes("enroll", phrases[0])[0][0])
        page.until(page["crop"].is_displayed)
        page.press(" ")
        for number in range(3):
            for text in phrases:
                page.record(text, takes("enroll", text)[number])
        page.shows("sentence", "Just talk")
        page.press(" ")  # ending the talk at once skips it
        page.shows("sentence", "The script is finished")
        page.press(" ")
        page.shows("main", "Try it live")
        page.press(" ")
        page.shows("place", "Live")
        for text in phrases:
            page.say(takes("test", text)[0])
            page.shows("captions", text)
