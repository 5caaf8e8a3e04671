import gzip
import json
import subprocess
import sys
import time
import xml.etree.ElementTree as ElementTree

import networks
import numpy as np
import pytest
from networks import FASHION, idx_bytes, loss_of, read_model, write_idx_folder, write_table
from PIL import Image
from program import ENVIRONMENT

SMALL = ["--hidden", "13,7", "--epochs", "2", "--batch", "16"]
needs_fashion = pytest.mark.skipif(not FASHION.is_dir(), reason="install dataset-fashion-mnist")


@pytest.fixture
def images(tmp_path):
    """The test set of the folder `idx`."""
    return write_idx_folder(tmp_path / "idx")


@pytest.fixture
def flowers(tmp_path):
    """Features of wildly different sizes, a constant one, and labels that are words."""
    random = np.random.default_rng(3)
    labels = np.repeat([0, 1, 2], 50)
    features = (3 * np.eye(3)[labels] + random.normal(0, 0.6, (150, 3))) * [1e-4, 1, 1e5]
    features = np.column_stack([features + [0, 2000, -1e6], np.full(150, 7)])
    names = np.array(["iris", "rosé, pale", "tulip"])[labels]
    rows = [[*row[:2], name, *row[2:]] for row, name in zip(features, names)]
    write_table(tmp_path / "flowers.csv", ["width", "year", "Kind", "price", "same"], rows)
    return features, labels


def train(starling, *arguments, **how):
    """The report and the tensors."""
    report = starling.json("train", *arguments, "--out", "m.safetensors", **how)
    return report, read_model(starling.folder / "m.safetensors")[0]


def finite_differences(tensors, inputs, labels):
    gradients = {name: np.zeros_like(tensor) for name, tensor in tensors.items()}
    for name, tensor in tensors.items():
        for place in np.ndindex(tensor.shape):
            for sign in (1, -1):
                moved = tensor.copy()
                moved[place] += sign * 1e-7
                loss = loss_of({**tensors, name: moved}, inputs, labels)
                gradients[name][place] += sign * loss / 2e-7
    return gradients


class WholeBatches:
    """Steps on all of a standardised table, where there is no scaling to fold and no shuffle."""

    def __init__(self, starling, samples, features):
        inputs = np.random.default_rng(1).normal(size=(samples, features))
        self.inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
        self.labels = np.arange(samples) % 3
        rows = [[*row, label] for row, label in zip(self.inputs, self.labels)]
        write_table(starling.folder / "t.csv", [*(f"x{i}" for i in range(features)), "label"], rows)
        self.starling = starling

    def after(self, steps, rate, *options, **how):
        fixed = ["t.csv", "--hidden", "12,11", "--holdout", 0, "--batch", 99, "--schedule"]
        varied = ["constant", "--epochs", steps, "--learning-rate", rate, *options]
        return train(self.starling, *fixed, *varied, **how)[1]


# Four samples on five ranks leave one idle.
@pytest.mark.parametrize(
    "samples, ranks, scheme",
    [
        pytest.param(23, 1, ["model"], marks=pytest.mark.arm),
        (23, 3, ["model"]),
        (23, 3, ["data"]),
        (4, 5, ["data"]),
    ],
)
def test_gradients_agree_with_finite_differences(starling, samples, ranks, scheme):
    table = WholeBatches(starling, samples, 14)
    options = ["--optimizer", "sgd", "--weight-decay", 0, "--parallel", *scheme]
    before = table.after(1, 0)
    after = table.after(1, 1, *options, ranks=ranks)
    for name, gradient in finite_differences(before, table.inputs, table.labels).items():
        assert np.abs(gradient).max() > 1e-3
        np.testing.assert_allclose(before[name] - after[name], gradient, atol=2e-6)


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_optimizers_follow_their_textbook_rules(starling, optimizer):
    table = WholeBatches(starling, 23, 4)
    tensors = table.after(1, 0)
    first, second = dict.fromkeys(tensors, 0), dict.fromkeys(tensors, 0)
    for step in range(1, 5):
        for name, g in finite_differences(tensors, table.inputs, table.labels).items():
            direction = first[name] = 0.8 * first[name] + (0.2 * g if optimizer == "adam" else g)
            if optimizer == "adam":
                second[name] = 0.999 * second[name] + 0.001 * g * g
                size = np.sqrt(second[name] / (1 - 0.999**step)) + 1e-8
                direction = direction / (1 - 0.8**step) / size
            tensors[name] = tensors[name] * (1 - 0.01 * 0.5) - 0.01 * direction
    actual = table.after(4, 0.01, "--optimizer", optimizer, "--momentum=0.8", "--weight-decay=0.5")
    for name, expected in tensors.items():
        np.testing.assert_allclose(actual[name], expected, atol=5e-5)


@pytest.mark.arm
def test_the_saved_model_gives_the_reported_results_in_numpy(starling, images):
    report, tensors = train(starling, "idx", *SMALL, "--learning-rate", 0.02, ranks=2, hidden=True)
    pixels, labels = images
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    assert shapes == {
        **{"0.weight": (13, 30), "2.weight": (7, 13), "4.weight": (3, 7)},
        **{"0.bias": (13,), "2.bias": (7,), "4.bias": (3,)},
    }
    answers = networks.probabilities_of(tensors, pixels / 255).argmax(axis=1)
    assert report["test_accuracy"] == (answers == labels).mean() > 0.7
    assert report["test_loss"] == pytest.approx(loss_of(tensors, pixels / 255, labels), rel=1e-4)
    assert report["seconds_per_epoch"] > 0
    assert report["ran_on"]["dense"] == "cpu"


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_both_schemes_give_the_same_file_on_any_ranks_and_threads(starling, images, optimizer):
    options = ["idx", "--hidden", "301,150,3", "--epochs", 2, "--batch", 70]
    results = set()
    for ranks, threads, scheme in [(1, 1, "model"), (1, 3, "data"), (2, 2, "model"), (3, 1, "data"),
                                   (5, 1, "model")]:
        more = ["--optimizer", optimizer, "--threads", threads, "--parallel", scheme]
        report, _ = train(starling, *options, *more, ranks=ranks, hidden=True)
        saved = (starling.folder / "m.safetensors").read_bytes()
        results.add((saved, report["checksum"], report["test_loss"], *report["losses"]))
    assert len(results) == 1


def test_the_seed_decides_the_weights(starling, images):
    sums = [starling.json("train", "idx", *SMALL, "--seed", seed)["checksum"] for seed in (1, 1, 2)]
    assert sums[0] == sums[1] != sums[2]


def test_the_scheme_follows_the_widths_the_batch_and_the_link(starling, tmp_path):
    write_idx_folder(tmp_path / "idx", train=3000, shape=(20, 20))

    def scheme(*options):
        return starling.json("train", "idx", "--epochs", 1, *options, ranks=4)["parallel"]

    assert scheme("--hidden", "64,64", "--batch", 64, "--link", 100) == "model"
    assert scheme("--hidden", "64,64", "--batch", 3000, "--link", 100) == "data"
    assert scheme("--hidden", "1500,1500", "--batch", 1000, "--link", 100) == "model"
    assert scheme("--layers", "conv2,pool") == "data"
    assert "Ran model-parallel" in starling.run("train", "idx", "--epochs", 1, ranks=2).stdout


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_the_defaults_learn_a_small_table_of_unscaled_features(starling, flowers, optimizer):
    report, tensors = train(starling, "flowers.csv", "--label", "kind", "--optimizer", optimizer)
    features, labels = flowers
    assert (report["train_samples"], report["test_samples"]) == (120, 30)
    assert report["test_accuracy"] > 0.9
    assert (networks.probabilities_of(tensors, features).argmax(axis=1) == labels).mean() > 0.97
    metadata = read_model(starling.folder / "m.safetensors")[1]
    assert json.loads(metadata["starling.classes"]) == ["iris", "rosé, pale", "tulip"]
    assert json.loads(metadata["starling.columns"]) == ["width", "year", "price", "same"]


@pytest.mark.parametrize("hidden", ["none", ",".join(["24"] * 12)])
def test_any_depth_learns(starling, flowers, hidden):
    report = starling.json("train", "flowers.csv", "--label", "Kind", "--hidden", hidden)
    assert report["test_accuracy"] > 0.9


def test_a_table_trains_alike_however_it_was_saved(starling, tmp_path):
    rows = [[i % 7, i * 37 % 101 + (0.5 if i > 30 else 0), [10, 2, -1][i % 3]] for i in range(40)]
    text = "".join(f"{a},{b},{c}\n" for a, b, c in rows)
    forms = {
        "a,b,y\n" + text: ["--label", "y"],
        "a,b,LABEL\n" + text.replace(",2\n", ",2.0\n", 3): [],
        text: ["--label", 3],
        "\ufeffMy data\r\n\r\na;b;y\r\n" + text.replace(",", ";").replace(".", ","): ["--label=Y"],
        "who,a,b,y\n" + "".join("Ann," + line for line in text.splitlines(True)): [
            *("--label", "y", "--ignore", "who")
        ],
    }
    reports = []
    for form, options in forms.items():
        (tmp_path / "t.csv").write_text(form, encoding="utf-8")
        reports.append(starling.json("train", "t.csv", *SMALL, *options))
    assert len({report["checksum"] for report in reports}) == 1
    assert all(report["classes"] == ["-1", "2", "10"] for report in reports)


@pytest.mark.parametrize("top, options", [
    ("", []), ("label\n", []), ("Animal\n", []), ("My pets\n\nLabel\n", []),
    ("cat\n", ["--header", "yes"]), ("\ufeff", ["--header", "no"]),
])
@pytest.mark.parametrize("end", ["\n", "\r\n", ",\n", ";;\n"])
def test_the_labels_of_an_array_may_be_words(starling, tmp_path, top, options, end):
    labels = np.arange(30) % 3
    np.save(tmp_path / "x.npy", np.eye(3)[labels] + 0.5)
    np.savetxt(tmp_path / "numbers.csv", labels[::-1], "%d")
    words = "".join(["cat\n", "guinea pig\n", "zebra\n"][label] for label in labels[::-1])
    (tmp_path / "words.csv").write_bytes((top + words).replace("\n", end).encode())
    expected = starling.json("train", "x.npy", "--labels", "numbers.csv", *SMALL)
    report = starling.json("train", "x.npy", "--labels", "words.csv", *options, *SMALL)
    assert report["classes"] == ["cat", "guinea pig", "zebra"]
    assert report["checksum"] == expected["checksum"]


def test_a_first_label_that_looks_like_a_header_is_not_dropped_in_silence(starling, tmp_path):
    np.save(tmp_path / "x.npy", np.eye(9))
    (tmp_path / "y.csv").write_text("owl\n" + "cat\ndog\n" * 4)
    assert "8 labels for 9 samples; if its" in starling.error("train", "x.npy", "--labels", "y.csv")
    report = starling.json("train", "x.npy", "--labels", "y.csv", "--header", "no", *SMALL)
    assert report["classes"] == ["cat", "dog", "owl"]


def test_labels_that_differ_only_in_their_spaces_are_one_class(starling, tmp_path):
    labels = ["red wine", "red\u00a0wine", " red \t wine ", "tea"]
    write_table(tmp_path / "t.csv", ["a", "label"], enumerate(labels))
    assert starling.json("train", "t.csv", *SMALL)["classes"] == ["red wine", "tea"]


def test_idx_files_may_be_gzipped_renamed_or_of_another_type(starling, tmp_path, images):
    expected = starling.json("train", "idx", *SMALL)
    write_idx_folder(tmp_path / "other", compress=True)
    for path in list((tmp_path / "other").iterdir()):
        path.rename(path.with_name("My-" + path.name.replace("t10k", "TEST").replace("-i", ".i")))
    (tmp_path / "other/._train-images-idx3-ubyte").write_text("left by macOS")
    assert starling.json("train", "other", *SMALL)["checksum"] == expected["checksum"]

    pixels, labels = networks.make_images(203, seed=1)
    (tmp_path / "idx/train-images-idx3-ubyte").write_bytes(idx_bytes(np.float32(pixels / 255)))
    (tmp_path / "idx/train-labels-idx1-ubyte").write_bytes(idx_bytes(np.int32(labels)))
    loss = starling.json("train", "idx", *SMALL)["test_loss"]
    assert loss == pytest.approx(expected["test_loss"], rel=1e-3)


def test_a_folder_without_a_test_set_has_one_held_out(starling, tmp_path, images):
    for path in (tmp_path / "idx").glob("t10k-*"):
        path.unlink()
    assert starling.json("train", "idx", *SMALL, "--holdout", 0.25)["test_samples"] == 51


def test_the_plot_is_drawn_in_the_format_of_its_name(starling, tmp_path, flowers):
    for name in ("p.png", "p.svg", "p.pdf"):
        starling.json("train", "flowers.csv", "--label", "kind", *SMALL, "--plot", name)
    pixels = np.asarray(Image.open(tmp_path / "p.png").convert("RGB")).astype(int)
    left, right = np.array_split(pixels, 2, axis=1)
    for colour in [(0, 115, 178), (230, 128, 0)]:  # the two curves
        assert (np.abs(left - colour).max(axis=2) < 8).sum() > 200
    assert (right[..., 2] - right[..., 0] > 40).mean() > 0.1  # the matrix
    assert len(list(ElementTree.parse(tmp_path / "p.svg").iter())) > 100
    assert (tmp_path / "p.pdf").read_bytes().startswith(b"%PDF")


def interrupt(starling, *arguments, ranks):
    """Stops a run that saves at every step, once it has done so twice."""
    command = starling.command(*arguments, "--checkpoint-every", 0, ranks=ranks)
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=starling.folder, env=ENVIRONMENT, **quiet) as process:
        while process.poll() is None and not (starling.folder / "c.previous").exists():
            time.sleep(0.005)
        process.terminate()


def test_an_interrupted_run_ends_with_the_same_weights_on_other_ranks(starling, tmp_path):
    write_idx_folder(tmp_path / "idx", train=2503)
    options = ["train", "idx", "--hidden", "13,7", "--epochs", 2, "--batch", 2]
    unbroken = starling.json(*options)
    options += ["--checkpoint", "c"]
    interrupt(starling, *options, "--parallel", "model", ranks=3)
    resumed = starling.json(*options, ranks=2, hidden=True)
    assert 0 < resumed["resumed_from"] < 2504
    assert "resumed_from" not in unbroken
    for key in ("checksum", "losses", "test_accuracy", "parallel"):
        assert resumed[key] == unbroken[key]

    finished = starling.json(*options)
    assert (finished["resumed_from"], finished["checksum"]) == (2504, unbroken["checksum"])
    for other in (["--seed", 2], ["--learning-rate", 0.001], ["--optimizer", "sgd"]):
        assert "other" in starling.error(*options, *other)


def test_a_data_parallel_cnn_resumes_as_itself_and_exactly_on_other_ranks(starling, tmp_path):
    write_idx_folder(tmp_path / "idx", train=2503)
    options = ["train", "idx", "--layers", "conv4,norm,drop0.1,7", "--epochs", 3, "--batch", 5]
    options += ["--shift", 1]
    unbroken = starling.json(*options)
    interrupt(starling, *options, "--parallel", "data", "--checkpoint", "c", ranks=3)
    resumed = starling.json(*options, "--checkpoint", "c", ranks=2)
    assert 0 < resumed["resumed_from"] < 1503
    assert (resumed["parallel"], resumed["checksum"]) == ("data", unbroken["checksum"])


@pytest.mark.parametrize("ranks, scheme", [(1, "model"), (2, "data")])
def test_a_nan_leaves_a_checkpoint_that_a_lower_rate_finishes(starling, images, ranks, scheme):
    options = ["train", "idx", *SMALL, "--parallel", scheme, "--out", "m.safetensors"]
    options += ["--checkpoint", "c", "--checkpoint-every", 0]
    result = starling.run(*options, "--learning-rate", 1e20, ranks=ranks)
    assert result.returncode == 2
    assert result.stderr.count("NaN") == 1
    assert "--learning-rate" in result.stderr
    assert not (starling.folder / "m.safetensors").exists()

    report = starling.json(*options, "--learning-rate", 0.02)
    assert "resumed_from" in report
    assert report["test_accuracy"] > 0.7


def flip_a_byte(data):
    return data[:-200] + bytes([data[-200] ^ 1]) + data[-199:]


@pytest.mark.parametrize(
    "name, change, cause",
    [
        ("train-images", lambda data: data[:-1], "truncated"),
        ("train-images", lambda data: data[:9], "truncated"),
        ("t10k-labels", lambda data: data[:-1], "truncated"),
        ("train-images", lambda data: gzip.compress(data)[:-300], "truncated"),
        ("train-images", lambda data: gzip.compress(data)[:-3], "truncated"),
        ("train-images", lambda data: gzip.compress(data[:-30]), "truncated"),
        ("train-images", lambda data: flip_a_byte(gzip.compress(data, 0)), "corrupt"),
        ("train-images", lambda data: data + b"more", "longer than"),
        ("train-images", lambda data: b"<html>Not found</html>", "does not start as an IDX"),
        ("train-images", lambda data: data[:4] + b"\xff" * 12, "more than"),
        ("train-images", lambda data: data[:4] + b"\xff" * 4 + data[8:], "truncated"),
        ("train-images", lambda data: idx_bytes(np.full((203, 6, 5), np.nan)), "NaN"),
        ("train-labels", lambda data: idx_bytes(np.zeros(202, np.uint8)), "203 images but"),
        ("train-labels", lambda data: idx_bytes(np.full(203, -1, np.int8)), "label -1"),
        ("train-labels", lambda data: idx_bytes(np.zeros((203, 3), np.uint8)), "not a file of"),
        ("t10k-images", lambda data: idx_bytes(np.zeros((50, 5, 6), np.uint8)), "are 5x6"),
    ],
)
def test_a_bad_idx_file_is_named_with_its_fault(starling, tmp_path, images, name, change, cause):
    (path,) = (tmp_path / "idx").glob(name + "*")
    path.write_bytes(change(path.read_bytes()))
    message = starling.error("train", "idx", "--out", "m.safetensors", "--plot", "p.png")
    assert cause in message
    assert path.name in message


def test_a_missing_idx_file_ends_every_rank(starling, tmp_path, images):
    (tmp_path / "idx/train-labels-idx1-ubyte").unlink()
    assert "no training labels" in starling.error("train", "idx", "--out=m.safetensors", ranks=2)


@pytest.mark.parametrize(
    "text, options, cause",
    [
        ("a,b\n1,0\n2,1\n", ["--label", "kind"], "no column named kind; its columns are a, b"),
        ("a,b\n1,0\n2,1\n", [], "give --label"),
        ("a,label\n1,0\n2,1\n", ["--ignore", "c"], "no column named c"),
        ("a,label\n1,0\n2,1\n", ["--ignore", "a"], "no column of features"),
        ("a,label\n1,x\n2,x\n", [], "two classes"),
        ("a,b,label\n1,2,x\n2,red,y\n", [], "--ignore"),
        ("a,b,label\n1,2,x\n2,inf,y\n", [], "line 3"),
        ("a,label\n1,\x1b[32mx\n2,y\n", [], "control character"),
        ("a,label\n1,caf\xe9\n2,tea\n", [], "UTF-8"),
        ("a,label\n" + "".join(f"{i},n{i}\n" for i in range(99)), [], "not classes"),
    ],
)
def test_a_bad_table_is_named_with_its_fault(starling, tmp_path, text, options, cause):
    (tmp_path / "t.csv").write_text(text, encoding="latin-1")
    message = starling.error("train", "t.csv", *options)
    assert cause in message
    assert "t.csv" in message


def test_doubtful_tables_get_a_warning(starling, tmp_path):
    rows = [[1.7e9 + 100 * i, ["yes", "no", "Yes"][i % 3]] for i in range(30)]
    write_table(tmp_path / "t.csv", ["time", "label"], rows)
    result = starling.run("train", "t.csv", *SMALL)
    assert result.returncode == 0
    assert "count as two classes" in result.stderr
    assert "feature time varies too little" in result.stderr


@pytest.mark.parametrize(
    "start, label, warning",
    [
        ("label,x,y,z\n# red,1,2,3\n", "label", "t.csv, line 2: this is read as a row"),
        ("label,x,y,z\nred.,1,2,3\n", "label", 'only one sample of t.csv has the label "red."'),
        ("label,x,y,z\nNA,1,2,3\nNA,3,2,1\n", "label", 'the label "NA", which counts as a class'),
        ("label,x,y,z\n# measured by day, in May\n", "label", None),
    ],
)
def test_a_row_that_may_be_misread_gets_a_warning(starling, tmp_path, start, label, warning):
    rows = [f"{['red', 'blue'][i % 2]},{i},{i % 2},{i % 5}\n" for i in range(30)]
    (tmp_path / "t.csv").write_text(start + "".join(rows))
    result = starling.run("train", "t.csv", "--label", label, *SMALL)
    assert result.returncode == 0, result.stderr
    assert warning in result.stderr if warning else result.stderr == ""


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--hidden", "8,0"], "--hidden"),
        (["--hidden", "1000000,1000000"], "change --hidden"),
        (["--layers", "conv8,lstm4"], "no layer"),
        (["--layers", "8,conv8"], "cannot follow a dense layer"),
        (["--layers", "pool,pool,pool"], "too small"),
        (["--layers", "conv6,conv8:groups4"], "do not divide"),
        (["--layers", "cnn", "--hidden", 8], "only one"),
        (["--batch", 0], "--batch"),
        (["--label", "y"], "table"),
        (["--out", "m.pt"], ".safetensors"),
        (["--out", "no/m.safetensors"], "no/m.safetensors"),
        (["--plot", "p.gif"], ".svg"),
        (["--out", "m.safetensors", "--checkpoint", "m.safetensors"], "also uses"),
    ],
)
def test_bad_options_are_refused_before_the_work(starling, images, options, cause):
    assert cause in starling.error("train", "idx", "--epochs", 1000000, *options)


@needs_fashion
def test_one_epoch_of_fashion_mnist_learns_within_150_mb_a_rank(starling):
    peak = (
        "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:], close_fds=False);"
        "sys.exit(status or resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss > 150e6 / 1024)"
    )
    prefix = [sys.executable, "-c", peak]
    report, tensors = train(starling, FASHION, "--epochs", 1, ranks=2, prefix=prefix)
    pixels, labels = (
        np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=offset)
        for name, offset in [("t10k-images-idx3-ubyte.gz", 16), ("t10k-labels-idx1-ubyte.gz", 8)]
    )
    assert report["test_accuracy"] > 0.85
    loss = loss_of(tensors, pixels.reshape(-1, 784) / 255, labels)
    assert report["test_loss"] == pytest.approx(loss, rel=1e-4)
