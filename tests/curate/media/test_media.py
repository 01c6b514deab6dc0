"""Sounds in records, `synth media`'s checks and clips, and caption-qa's other inputs."""

import json
import wave

import numpy as np
import pytest
from mock_server import last
from PIL import Image

import synth
from synth.core.records import Reject
from synth.curate.media.motion import read_motion
from synth.io.media.captions import read_captions
from synth.io.media.media_types import find_media


def sound(path, seconds, volume=8000):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes((volume * np.sin(np.arange(int(seconds * 8000)))).astype("<i2").tobytes())
    return path


def picture(path, seed, size=(96, 64)):
    cells = np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8)
    Image.fromarray(cells).resize(size, Image.Resampling.BICUBIC).save(path)
    return path


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def test_a_sound_passes_through_to_the_export(tmp_path):
    part = {"type": "audio", "audio": "b.wav"}
    rows = [
        {"prompt": "What is this sound?", "output": "It is a bell.", "audio": "a.wav"},
        {"prompt": [{"role": "user", "content": [part, "What is this sound?"]}], "output": "Rain."},
    ]
    run = synth.dedup(synth.filter(rows, out=tmp_path / "f"), out=tmp_path / "d")
    written = synth.export(run, format="sharegpt", out=tmp_path / "out.json").path.read_text()
    assert [(x["audios"], x["conversations"][0]["value"]) for x in json.loads(written)] == [
        ([name], "<audio>What is this sound?") for name in ("a.wav", "b.wav")
    ]
    assert find_media(sound(tmp_path / "a.wav", 1).name, [tmp_path])[1] == "audio/wav"


@pytest.mark.slow
def test_each_poor_file_is_one_rejection(folder, tmp_path):
    (
        sound(folder / "fine.wav", 1),
        sound(folder / "brief.wav", 0.1),
        sound(folder / "hush.wav", 1, 2),
    )
    (
        picture(folder / "a.png", 1),
        picture(folder / "b.jpg", 1, (300, 200)),
        picture(folder / "c.png", 2),
    )
    picture(folder / "dot.png", 3, (8, 8)), picture(folder / "huge.png", 4, (1100, 1000))
    picture(folder / "depth.png", 5)
    (folder / "cut.png").write_bytes((folder / "c.png").read_bytes()[:900])
    (folder / "list.mp4").write_text("ffconcat version 1.0\nfile fine.wav\n")
    (folder / "notes.md").write_text("Notes.")
    options = {"preset": "imagebind", "preparing": synth.Preparing(max_megapixels=1)}
    for _ in range(2):  # a rerun replaces the arrays
        run = synth.media(folder, out=tmp_path / "o", **options)
    assert [x.media[0][1].rpartition("/")[2] for x in run.records()] == [
        "a.png",
        "c.png",
        "fine.wav",
    ]
    assert [x.reason for x in run.rejections()] == [
        *("same_image", "short_media", "unreadable", "not_depth", "small_image", "too_large"),
        *("silent", "unreadable", "unsupported_format"),
    ]
    named = {name for x in run.records() for name in x.meta.extra["files"][0]["arrays"].values()}
    assert named == {f"arrays/{file.name}" for file in (run.path / "arrays").iterdir()}


@pytest.mark.slow
def test_a_file_that_needs_too_much_memory_is_one_rejection(folder, tmp_path):
    Image.new("1", (16_000, 16_000)).save(folder / "a.png")
    picture(folder / "b.png", 1)
    limits = synth.Preparing(max_megapixels=1000, max_memory_mb=512)
    run = synth.media(folder, out=tmp_path / "o", preparing=limits, workers=1)
    assert (run.kept, run.manifest.counts.reasons) == (1, {"too_large": 1})


@pytest.mark.slow
def test_rows_keep_their_text_and_their_whole_files(folder, tmp_path):
    picture(folder / "a.png", 1), sound(folder / "long.wav", 5)
    rows = [{"prompt": f"Question {x}?", "output": "A.", "image": "a.png"} for x in "aba"]
    rows += [
        {"prompt": "Q", "output": "A", "audio": x} for x in ("long.wav", "https://a.test/b.wav")
    ]
    (folder / "chats.json").write_text(json.dumps(rows))
    (folder / "captions.csv").write_text("file_name,caption\nlong.wav,A tone.\n")
    inputs = [folder / "chats.json", folder / "captions.csv"]
    run = synth.media(inputs, out=tmp_path / "o", preparing=synth.Preparing(clip_seconds=2))
    assert [x.answer for x in run.records()] == ["A.", "A.", "A", "A tone."]
    assert run.manifest.counts.reasons == {"same_image": 1, "missing_media": 1}
    assert "Not cut, since a text speaks of the whole: 2" in str(run)
    assert [x.text for x in read_captions(run) if isinstance(x, synth.Document)] == ["A tone."]


def test_long_files_are_cut(data, tmp_path):
    files = [data / "media/jfk.flac", data / "media/video_with_sound.mp4"]
    run = synth.media(files, out=tmp_path / "o", preparing=synth.Preparing(clip_seconds=5))
    found = [x.meta.extra["files"][0] for x in run.records()]
    assert [x["seconds"] for x in found] == pytest.approx([5, 5, 1, 5, 5, 1.75], abs=0.1)
    assert all(x["has_sound"] for x in found[3:])
    assert [x.meta.extra["start"] for x in run.records()] == [0, 5, 10] * 2
    assert all(find_media(x.media[0][1], [tmp_path]) for x in run.records())


TURN = {"question": "what does the man hold", "answer": "he holds a red kettle"}
SPOKEN = {
    "sounds.csv": ("file_name,caption_1\nv1.wav,He holds a red kettle.\n", "audio", "recording"),
    "v1.en.srt": ("1\n00:00:01,000 --> 00:00:02,000\nHe holds a red kettle.\n", "video", "is said"),
    "a.json": (json.dumps({"v1": {"data": [TURN]}}), "video", "asked another"),
    "b.json": (json.dumps({"dialogs": [{"image_id": "v1", "dialog": [TURN]}]}), "video", "asked"),
}


@pytest.mark.parametrize("name", SPOKEN)
def test_caption_qa_takes_sounds_subtitles_and_dialogues(name, folder, serve, tmp_path):
    text, medium, told = SPOKEN[name]
    (folder / name).write_text(text), (folder / "v1.mp4").touch()
    pair = {"question": "What does he hold?", "answer": "He holds a red kettle."}
    server = serve(lambda body: "Yes" if body.get("logprobs") else json.dumps({"pairs": [pair]}))
    model = synth.Model(base_url=server.url)
    (row,) = synth.generate(
        "caption-qa", captions=folder, model=model, out=tmp_path / "o"
    ).records()
    ((kind, path),) = row.media
    assert (kind, row.prompt) == (medium, f"<{medium}>What does he hold?")
    assert path.endswith("v1.wav" if medium == "audio" else "v1.mp4")
    assert told in server.requests[0]["messages"][0]["content"]


def test_a_vision_model_checks_answers_against_the_image(folder, serve, tmp_path):
    pairs = [("What colour is the wall?", "The wall is green."), ("Who is here?", "A cat is here.")]

    def script(body):
        image, text = last(body)
        assert image["type"] == "image_url"
        if body.get("logprobs"):
            return "No" if "cat" in text["text"] else "Yes"
        return json.dumps({"pairs": [{"question": q, "answer": a} for q, a in pairs]})

    captions = [{"image": str(picture(folder / "a.png", 1)), "caption": "A room."}]
    model = synth.Model(base_url=serve(script).url)
    run = synth.generate(
        "caption-qa", captions=captions, show_image=True, model=model, out=tmp_path / "o"
    )
    assert [x.answer for x in run.records()] == ["The wall is green."]
    assert run.manifest.counts.reasons == {"unsupported": 1}


@pytest.mark.slow
def test_pictures_with_one_hash_are_told_apart_by_their_pixels(folder, tmp_path):
    for colour in ("red", "blue"):
        Image.new("RGB", (64, 64), colour).save(folder / f"{colour}.png")
    for seed in range(3):  # like pages of text
        page = np.full((256, 256), 255, np.uint8)
        page[32:224, 32:224] = np.kron(
            np.random.default_rng(seed).integers(2, size=(48, 48)) * 255, np.ones((4, 4))
        )
        Image.fromarray(page).save(folder / f"page{seed}.png")
    picture(folder / "geothermal_plant.png", 1)
    run = synth.media(folder, preset="imagebind", out=tmp_path / "out")
    assert run.manifest.stats["files"] == {"image": 6}


@pytest.mark.slow
def test_a_kept_row_names_its_file_as_it_was_found(folder, tmp_path):
    picture(folder / "a.png", 1)
    rows = [{"prompt": f"{'<image>' * n}Why?", "output": "So.", "image": "a.png"} for n in (1, 2)]
    run = synth.media(rows, media_root=folder, out=tmp_path / "out")
    assert [x.images for x in run.records()] == [[str(folder / "a.png")]]
    assert run.manifest.counts.reasons == {"missing_media": 1}


def test_rows_about_different_sensor_files_are_no_copies(tmp_path):
    rows = [{"prompt": "What do they do?", "output": "Walk.", "imu": f"{x}.csv"} for x in "aab"]
    assert synth.dedup(rows, out=tmp_path).kept == 2


@pytest.mark.parametrize(
    ("stamp", "seconds"), [("2024-01-01 10:00:{:06.3f}", 4.99), ("{:.2f}", 4.99), ("{:.0f}", None)]
)
def test_an_imu_tables_clock(tmp_path, stamp, seconds):
    header = ",".join(["时间", *(f"{x}{axis}" for x in ("加速度", "角速度") for axis in "XYZ")])
    lines = [header, *(stamp.format(n / 100) + ",1" * 6 for n in range(500))]
    (file := tmp_path / "imu.csv").write_text("\n".join(lines), "utf-8")
    if seconds:
        assert read_motion(file)[0][-1] == pytest.approx(seconds, abs=1e-4)
    else:
        with pytest.raises(Reject) as drop:
            read_motion(file)
        assert "too coarse" in drop.value.detail
