"""Each array beside an independent implementation."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import synth
from synth.curate.media import decoding, motion, pixels, spectra
from synth.curate.media.options import Preparing

SHAPES = {
    "imagebind": {
        "image": (3, 224, 224),
        "audio": (3, 1, 128, 204),
        "video": (15, 3, 2, 224, 224),
        "depth": (1, 224, 224),
        "thermal": (1, 224, 224),
        "imu": (6, 6, 2000),
    },
    "macaw": {"image": (3, 224, 224), "audio": (80, 3000), "video": (6, 3, 224, 224)},
}


@pytest.fixture
def speech(data):
    return decoding.read_sound(data / "media/jfk.flac", Preparing(), is_mixed=True)


@pytest.mark.parametrize("preset", SHAPES)
def test_real_files_give_the_documented_shapes(data, preset, tmp_path):
    run = synth.media(data / "media", preset=preset, out=tmp_path)
    arrays = {file.name: np.load(file) for file in (tmp_path / "arrays").iterdir()}
    assert {(name.split(".")[-2], x.shape) for name, x in arrays.items()} == {
        *SHAPES[preset].items()
    }
    assert all(x.dtype == np.float32 and np.isfinite(x).all() for x in arrays.values())
    assert (run.kept, len(arrays)) == ((10, 11) if preset == "imagebind" else (7, 9))
    for name, array in arrays.items():
        if name.endswith("audio.npy") and preset == "imagebind":
            assert array[..., 198:] == pytest.approx(0.467, abs=1e-3)
        elif name.startswith("4-") and name.endswith("audio.npy"):
            assert not array.any()


def test_the_filterbank_is_kaldis(speech):
    kaldi = pytest.importorskip("kaldi_native_fbank")
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type = 0, "hanning"
    options.mel_opts.num_bins = 80
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(16_000, speech.tolist())
    theirs = np.array([bank.get_frame(at) for at in range(bank.num_frames_ready)])
    assert np.abs(spectra.filterbank(speech, 80) - theirs).max() < 0.02
    assert np.abs(spectra.filterbank(speech, 80) - theirs).mean() < 1e-4


def test_the_log_mel_is_whispers(speech):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor()
    theirs = extractor(speech, sampling_rate=16_000).input_features[0]
    assert np.abs(spectra.whisper_log_mel(speech) - theirs).max() < 1e-3


@pytest.mark.model
def test_whisper_reads_our_array(data, tmp_path):
    import torch
    from transformers import AutoTokenizer, WhisperForConditionalGeneration

    synth.media(data / "media/jfk.flac", preset="macaw", out=tmp_path)
    (file,), name = (tmp_path / "arrays").iterdir(), "openai/whisper-tiny"
    model = WhisperForConditionalGeneration.from_pretrained(name)
    ids = model.generate(torch.tensor(np.load(file))[None], language="en")
    assert "can do for your country" in AutoTokenizer.from_pretrained(name).decode(ids[0])


def noise(width, height):
    return Image.fromarray(
        np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [(640, 427), (301, 500), (100, 100)])
def test_images_are_clips_and_frames_torchs(size):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    theirs = transformers.CLIPImageProcessorPil()(noise(*size)).pixel_values[0]
    assert np.abs(pixels.image_array(noise(*size)) - np.asarray(theirs)).max() < 1e-5

    frame = torch.tensor(np.array(noise(*size))).permute(2, 0, 1)[None].double()
    resized = torch.nn.functional.interpolate(frame, pixels._fitted(size)[::-1], mode="bilinear")
    crops, whole = pixels.three_crops(noise(*size)), pixels._standardised(resized[0].numpy())
    assert np.abs(crops[0] - whole[:, :224, :224]).max() < 1e-4
    assert np.abs(crops[2] - whole[:, -224:, -224:]).max() < 1e-4


def test_depth_is_filled_and_becomes_disparity():
    millimetres = np.full((224, 224), 2000, np.uint16)
    millimetres[:, 112:], millimetres[5:9, 5:9] = 500, 0
    options = {"focal_length": 400, "baseline": 0.1, "depth_mean": 0, "depth_deviation": 1}
    found = pixels.depth_array(Image.fromarray(millimetres), Preparing(**options))
    assert (found[0, 6, 6], found[0, 6, 200]) == (20, 80)
    rotated = Image.fromarray(millimetres << 3 | millimetres >> 13)
    assert (pixels.depth_array(rotated, Preparing(depth_rotated=True, **options)) == found).all()


@given(st.lists(st.floats(0.005, 0.015), min_size=1, max_size=20))
def test_motion_is_aligned_by_time_and_not_by_row(steps):
    times = np.append(0, np.resize(steps, 2400).cumsum())
    clips = motion.motion_clips(times, np.tile(times, (6, 1)), 400, None)
    assert clips[1, 5] == pytest.approx(5 + np.arange(2000) / 400)
    assert motion.motion_clips(times, np.tile(times, (6, 1)), 400, 4)[0, 0, 1000] == pytest.approx(
        4
    )


def test_motion_columns_go_by_name_and_a_gap_is_zero(tmp_path):
    rows = (f"{ms};4;5;6;1;2;3\n" for ms in range(7000, 12_001, 10) if not 8000 < ms < 9000)
    header = "Timestamp;gyro_x;gyro_y;gyro_z;Accel X (g);Accel Y (g);Accel Z (g)\n"
    (tmp_path / "walk.csv").write_text(header + "".join(rows))
    (clip,) = motion.motion_clips(*motion.read_motion(tmp_path / "walk.csv"), 400, None)
    assert (clip[:, 100].tolist(), clip[:, 600].any()) == ([1, 2, 3, 4, 5, 6], False)


@pytest.mark.parametrize("size", [(20_000, 40), (40, 20_000)])
def test_a_long_strip_is_not_enlarged_whole(size):
    noise = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    strip, (left, top) = Image.fromarray(noise), ((x - min(x, 200)) // 2 for x in size)
    middle = strip.crop((left, top, size[0] - left, size[1] - top))
    tracemalloc.start()
    array, crops = pixels.image_array(strip), pixels.three_crops(strip)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    assert np.abs(array - pixels.image_array(middle)).mean() < 0.015  # one level of 255
    assert np.abs(crops[1] - pixels.three_crops(middle)[1]).max() < 1e-3
