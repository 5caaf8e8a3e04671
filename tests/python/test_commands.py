"""The commands as functions on arrays, against NumPy, OpenCV, physics and the program itself."""

import json
import os

import cv2
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st
from interpreter import imported_package
from language_models import Oracle, tiny_model
from onnx_models import model_of
from star_fields import gaussian, noisy, starlight

package = imported_package()
# pytest-xdist would import the package in its own process to show one of its warnings.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PLACES = np.array([(30.2, 40.5), (100.7, 25.1), (64.0, 90.3), (140.4, 100.9), (20.5, 110.5)])
SKY = noisy(starlight((128, 160), PLACES, [600] * 5, gaussian(1.5))).round()
RANDOM = np.random.default_rng(1)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


# Each holds the same values in another way.
LAYOUTS = {
    "plain": np.ascontiguousarray,
    "fortran": np.asfortranarray,
    "backwards": lambda array: np.flip(np.flip(array).copy()),
    "gaps": lambda array: np.repeat(array, 3, -1)[..., ::3],
    "cropped": lambda array: np.pad(array, 2)[(slice(2, -2),) * array.ndim],
    "big-endian": lambda array: array.astype(array.dtype.newbyteorder(">")),
    "read-only": read_only,
    "unaligned": unaligned,
    "nothing masked": np.ma.array,
}
layouts = st.sampled_from(list(LAYOUTS.values()))
sides = st.integers(1, 70)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(sides, sides, sides, layouts, layouts, st.sampled_from(["f2", "f4", "f8", "i1", "i8", "?"]))
def test_a_product_of_whole_numbers_is_numpys_in_any_layout(m, k, n, left, right, dtype):
    random = np.random.default_rng([m, k, n])
    a, b = (random.integers(-9, 9, shape).astype(dtype) for shape in [(m, k), (k, n)])
    product = package.matmul(left(a), right(b))
    assert product.dtype == (np.float64 if dtype in ("f8", "i8") else np.float32)
    assert product.flags.writeable and product.flags.aligned
    assert np.array_equal(product, a.astype(float) @ b.astype(float))


@pytest.mark.parametrize("options", [{}, {"split_k": 3}, {"backend": "gles"}, {"verify": True}])
def test_a_product_has_the_commands_bytes_and_leaves_its_operands(starling, tmp_path, options):
    a, b = (RANDOM.normal(size=shape).astype("f4") for shape in [(150, 200), (200, 90)])
    for name, matrix in zip("ab", (a, b)):
        np.save(tmp_path / name, matrix)
    words = [f"--{name.replace('_', '-')}" + f"={value}" * (value is not True)
             for name, value in options.items()]
    report = starling.json("matmul", "a.npy", "b.npy", "--out", "c.npy", *words)
    assert package.matmul(a, b, **options).tobytes() == np.load(tmp_path / "c.npy").tobytes()
    assert {key: package.report()[key] for key in ("checksum", "ran_on")}.items() <= report.items()
    assert np.array_equal(a, np.load(tmp_path / "a.npy"))
    assert np.array_equal(b, np.load(tmp_path / "b.npy"))


def test_vectors_lists_paths_and_broadcast_arrays_multiply_as_in_numpy(tmp_path):
    assert package.matmul([1, 2, 3], [4, 5, 6]) == 32
    assert package.matmul([[1, 2], [3, 4]], [1, 1]).tolist() == [3, 7]
    np.save(tmp_path / "a", np.eye(3))
    twos = np.broadcast_to(2.0, (3, 4))
    assert np.array_equal(package.matmul(tmp_path / "a.npy", twos), twos)
    assert package.matmul(np.eye(2), np.eye(2), out=tmp_path / "c.csv") is None
    assert (tmp_path / "c.csv").read_text() == "1,0\n0,1\n"
    assert package.matmul(shape=(3, 4, 5)).shape == (3, 5)


def test_a_product_and_a_search_copy_no_array(python):
    ((product, search),) = python.shown("""
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
        image = np.random.default_rng(1).integers(0, 99, (12000, 8000), np.uint8)[::-1]
        a = np.ones((3000, 4000))
        starling.matmul(a[:9, :9], a[:9, :9])
        before = peak()
        starling.matmul(a, np.ones((4000, 2)), split_k=1)
        show((peak() - before) / a.nbytes)
        starling.stars(image, method="adaptive", mask="mask.tif", region=(0, 0, 8000, 6000))
        show((peak() - before) / image.nbytes)
    """)
    assert product < 0.25 and search < 0.4


@pytest.mark.parametrize("dtype", ["u2", "i2", "f4", "f8", "i8"])
def test_stars_are_found_where_they_were_put_in_any_layout(dtype):
    plain = package.stars(SKY.astype(dtype), threshold=8)
    assert plain.dtype.names[:8] == ("x", "y", "flux", "peak", "snr", "fwhm", "elongation", "flags")
    found = np.sort(plain, order="x")
    assert np.c_[found["x"], found["y"]] == pytest.approx(PLACES[PLACES[:, 0].argsort()], abs=0.05)
    assert found["flux"] == pytest.approx(600 * 2 * np.pi * 1.5**2, rel=0.05)
    for layout in LAYOUTS.values():
        assert package.stars(layout(SKY.astype(dtype)), threshold=8).tobytes() == plain.tobytes()


def test_the_data_of_a_fits_file_give_the_commands_catalogue(starling, tmp_path):
    fits.writeto(tmp_path / "sky.fits", SKY.astype("f4"))
    starling.json("stars", "sky.fits", "--zero-point", 25, "--catalog", "stars.fits")
    expected = fits.getdata(tmp_path / "stars.fits")
    for image in (fits.getdata(tmp_path / "sky.fits"), tmp_path / "sky.fits"):
        found = package.stars(image, zero_point=25)
        assert found.dtype.names == expected.dtype.names and found.dtype.isnative
        assert found.tolist() == np.asarray(expected).tolist()


def test_masked_pixels_are_blank_and_an_empty_sky_has_no_rows():
    mask = np.zeros(SKY.shape, bool)
    mask[:60, :60] = True
    found = package.stars(np.ma.array(SKY.astype("u2"), mask=mask), threshold=8)
    assert len(found) == 4 and not any((found["x"] < 60) & (found["y"] < 60))
    assert package.stars(noisy(np.zeros((90, 90))), threshold=8, fwhm=3)["x"].shape == (0,)


def test_a_damaged_frame_is_an_error_that_holds_the_stars_of_the_others(tmp_path):
    frames = [tmp_path / "é one.fits", tmp_path / "two.fits"]
    for frame in frames:
        fits.writeto(frame, SKY.astype("f4"))
    assert package.stars(frames)["image"].tolist() == [str(f) for f in frames for _ in PLACES]
    os.truncate(frames[1], 9000)
    with pytest.warns(package.InputWarning), pytest.raises(package.InputError) as raised:
        package.stars(tmp_path)
    assert set(raised.value.result["image"]) == {str(frames[0])}


def test_the_adaptive_mask_is_opencvs():
    image = RANDOM.integers(0, 256, (90, 120), np.uint8)
    expected = cv2.adaptiveThreshold(image, 255, cv2.ADAPTIVE_THRESH_MEAN_C, 0, 9, 2)
    assert np.array_equal(package.stars(image, method="adaptive", block=9, offset=2), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype, shape", [("u1", (40, 50, 3)), ("u2", (300, 7)), ("f4", (9, 8))])
def test_a_convolution_is_opencvs(layout, dtype, shape):
    image = RANDOM.integers(0, 20, shape).astype(dtype)
    kernel = np.array([[1, 0, 2], [0, 1, 0], [3, 0, 0]])
    result = package.filter("convolve", LAYOUTS[layout](image), kernel=kernel)
    assert result.dtype == dtype
    expected = cv2.filter2D(image, -1, kernel.astype(float), borderType=cv2.BORDER_REPLICATE)
    assert np.array_equal(result, expected)


@pytest.mark.parametrize("dtype", ["?", "i1", ">i2", "u4", ">i8", "u8", "f2", ">f8"])
@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 2), (5, 6, 3), (5, 6, 4)])
def test_an_image_of_any_type_keeps_its_values(dtype, shape):
    image = RANDOM.integers(0 if dtype[0] in "?u" else -99, 99, shape).astype(dtype)
    assert np.array_equal(package.filter("convolve", image, kernel=[[1]]), image)


def test_a_list_is_one_value_of_a_repeated_option_and_a_list_of_lists_is_several():
    image = RANDOM.integers(0, 256, (20, 30, 3), np.uint8)
    once = package.filter("color-threshold", image, thresholds=(10, 100, 200))
    assert np.array_equal(once, 255 * (image > (10, 100, 200)))
    twice = package.filter(
        "color-threshold", image, thresholds=[[50], (1, 2, 3)], type=["binary", "trunc"]
    )
    assert np.array_equal(twice, np.r_[255 * (image[:10] > 50), np.minimum(image[10:], (1, 2, 3))])
    colours = np.array([[(255, 0, 0), (0, 255, 0)]], np.uint8)
    assert package.filter("color-detect", colours, hue=(80, 90)).any(2).tolist() == [[False, True]]


def test_a_sky_is_the_commands_and_a_checkpoint_changes_no_result(starling, tmp_path):
    starling.json("sky", "sky.tif", "--width", 200, "--height", 150, "--seed", 7)
    sky = package.sky(200, 150, seed=7)
    assert np.array_equal(sky, cv2.imread(str(tmp_path / "sky.tif"), -1))
    saving = {"checkpoint": tmp_path / "saved", "checkpoint_every": 0}
    assert np.array_equal(package.filter("sobel", sky, **saving), package.filter("sobel", sky))
    assert np.array_equal(package.stars(sky, **saving), package.stars(sky))
    assert os.listdir(tmp_path) == ["sky.tif"]


def test_two_bodies_swap_places_in_half_an_orbit_and_keep_their_other_fields():
    pair = np.array([[2, 1, 0, 0, 0, 0.5**0.5, 0], [2, -1, 0, 0, 0, -(0.5**0.5), 0]])
    half = np.pi / 0.5**0.5
    moved = package.nbody(pair[:, ::-1][:, ::-1], time=half)
    assert moved == pytest.approx(pair[::-1], abs=1e-8)
    named = np.rec.fromarrays([["sun", "star"], *pair.T], names="name,mass,x,y,z,vx,vy,vz")
    again = package.nbody(named, time=half)
    assert again["name"].tolist() == ["sun", "star"] and np.array_equal(again["x"], moved[:, 1])
    assert package.nbody(plummer=1e2, steps=0)["mass"].sum() == pytest.approx(1)


def test_training_on_arrays_gives_the_model_of_the_same_table(starling, tmp_path):
    x = RANDOM.normal(size=(300, 3)).astype("f4")
    labels = np.where(x[:, 0] + x[:, 1] > 0, "up, high", "=down")
    rows = [f'{a!r},{b!r},{c!r},"{label}"' for (a, b, c), label in zip(x.tolist(), labels)]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,c,label", *rows]))
    report = starling.json("train", "t.csv", "--label", "label", "--hidden", "8,4", "--epochs", 60)
    records = np.rec.fromarrays([*x.T, labels], names="a,b,c,label")
    package.train(records, label="label", hidden=(8, 4), epochs=60)
    assert package.report()["checksum"] == report["checksum"]
    model = package.train(np.asfortranarray(x), labels, hidden=(8, 4), epochs=60)
    assert package.report()["checksum"] == report["checksum"]

    assert (package.predict(model, x) == labels).mean() > 0.9
    values, weights = x, model.weights
    for layer in (0, 2, 4):
        values = (values.clip(0) if layer else values) @ weights[f"{layer}.weight"].T
        values += weights[f"{layer}.bias"]
    model.save(tmp_path / "m.safetensors")
    scores = package.predict(tmp_path / "m.safetensors", x, scores=True)
    assert scores == pytest.approx(values, abs=1e-4)
    for dtype in ("u1", "f4"):
        counts = abs(9 * x).astype(dtype)
        expected = package.predict(model, counts.astype(float), scores=True)
        assert np.array_equal(package.predict(model, counts[::-1], scores=True), expected[::-1])
    package.train(x, labels, from_=model, epochs=1)
    assert package.report()["kept_last_layer"]


@pytest.mark.parametrize("dtype, scale", [("u1", 1), ("u1", 255), ("f4", 200), ("f4", 0.9)])
def test_samples_that_stay_where_they_lie_train_like_a_copy(dtype, scale):
    images = (RANDOM.integers(0, 2, (60, 4, 5)) * scale).astype(dtype)
    checksums = set()
    for layout in LAYOUTS.values():
        package.train(layout(images), np.arange(60) % 3, hidden=5, epochs=2)
        checksums.add(package.report()["checksum"])
    assert len(checksums) == 1


def test_training_copies_no_samples(python):
    ((growth,),) = python.shown("""
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
        x = np.random.default_rng(1).random((20_000, 1000), np.float32)
        starling.train(x[:9], np.arange(9) % 2, hidden=2, epochs=1)
        before = peak()
        starling.train(x, np.arange(len(x)) % 2, hidden=2, epochs=1)
        show((peak() - before) / x.nbytes)
    """)
    assert growth < 0.25


def test_numbers_to_estimate_and_colour_images_are_learnt():
    x = RANDOM.uniform(size=(400, 2))
    y = 3 * x[:, 0] - x[:, 1]
    assert package.predict(package.train(x, y, hidden=16), x) == pytest.approx(y, abs=0.3)
    labels = RANDOM.integers(0, 3, 150)
    images = RANDOM.integers(0, 100, (150, 6, 8, 3), np.uint8)
    images[np.arange(150), :, :, labels] += 120
    model = package.train(images, labels, layers="conv4,pool", epochs=30)
    assert package.predict(model, images).tolist() == labels.tolist()
    assert package.predict(model, images.astype(float)).tolist() == labels.tolist()


def test_an_onnx_model_runs_through_its_module(tmp_path):
    relu = model_of([("Relu", "x", "y")], [2, 3])
    x = RANDOM.normal(size=(2, 3)).astype("f4")
    model = package.Model(relu.SerializeToString(), ".onnx")
    assert np.array_equal(package.predict(model, x, scores=True), x.clip(0))


def test_a_language_model_continues_with_the_oracles_likeliest_tokens(starling, tmp_path):
    model = tiny_model(tmp_path, layers=1)
    text, tokens, prompt = package.generate(model, "--a", tokens=4, temperature=0, ignore_end=True)
    likeliest = Oracle(model).logits([*prompt, *tokens]).argmax(1)
    assert tokens.tolist() == likeliest[len(prompt) - 1:-1].tolist() and len(tokens) == 4
    assert text == package.report()["text"]


def test_each_call_writes_a_trace_of_its_own(tmp_path):
    with pytest.raises(package.InputError):
        package.matmul(trace=tmp_path / "none.json")
    for call, name in [(lambda **o: package.matmul(size=9, **o), "a"), (package.nbody, "b")]:
        call(trace=tmp_path / name, **({"plummer": 9} if name == "b" else {}))
    events = json.loads((tmp_path / "b").read_text())["traceEvents"]
    assert not any("matrix" in event["name"] for event in events)
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


EYE = np.eye(3)


@pytest.mark.parametrize("call, message", [
    (lambda: package.matmul(EYE, np.eye(4)), "<a> is 3x3 and <b> is 4x4"),
    (lambda: package.matmul(EYE, None), "b is None on rank 0"),
    (lambda: package.matmul(EYE, EYE * 1j), "b holds complex128"),
    (lambda: package.matmul(EYE, [["a"]]), "b holds <U1"),
    (lambda: package.matmul(EYE, {}), "b holds object"),
    (lambda: package.matmul(EYE, [[1], [2, 3]]), "b is not an array"),
    (lambda: package.matmul(EYE[:0], EYE), r"a is empty: its shape is \(0, 3\)"),
    (lambda: package.matmul(np.ma.array(EYE, mask=EYE), EYE), "a has masked values"),
    (lambda: package.matmul(np.ones((2, 2, 2)), EYE), "3 dimensions"),
    (lambda: package.matmul(3, EYE), "0 dimensions"),
    (lambda: package.matmul("absent.npy", EYE), "cannot read absent.npy"),
    (lambda: package.matmul("a\0b", EYE), "zero byte"),
    (lambda: package.matmul(EYE, EYE, split_k=0), "^split_k: must be at least 1"),
    (lambda: package.matmul(EYE, EYE, verify="no"), "^verify: give True or False"),
    (lambda: package.matmul(EYE, EYE, threads={}), "^threads: give a number"),
    (lambda: package.matmul(EYE, EYE, backend="abacus"), "abacus"),
    (lambda: package.matmul(EYE, EYE, comm=4), "^comm: "),
    (lambda: package.stars(SKY, treshold=5), "did you mean threshold"),
    (lambda: package.stars(SKY, block=5), "^block works only with method adaptive"),
    (lambda: package.stars(SKY[0]), r"its shape is \(160\)"),
    (lambda: package.stars(np.stack([SKY] * 3)), "up to 4 channels"),
    (lambda: package.filter("blur", SKY), "not one of convolve"),
    (lambda: package.nbody(EYE), "7 columns"),
    (lambda: package.nbody(np.full((2, 7), np.nan)), "body 1 has"),
    (lambda: package.nbody(np.zeros(2, [("mass", float)])), "no field x"),
    (lambda: package.train(EYE), "give labels"),
    (lambda: package.train(EYE, [0, 1]), "2 labels for 3 samples"),
    (lambda: package.train(EYE, EYE), "one for each sample"),
    (lambda: package.train(EYE, [0, np.nan, 1]), "no label"),
    (lambda: package.train(EYE + np.nan, [0, 1, 1]), "sample 1 holds nan"),
    (lambda: package.predict(EYE, EYE), "model: give a model"),
])
def test_bad_input_is_a_value_error_that_names_it_and_spoils_no_later_call(call, message):
    with pytest.raises(package.InputError, match=message) as raised:
        call()
    assert isinstance(raised.value, ValueError)
    assert np.array_equal(package.matmul(EYE, EYE), EYE)
