"""--emit library, from C and from ctypes."""

import ctypes
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from background import leaving_no_thread
from helpers import ROOT, cmake_settings, read_log, read_safetensors, run
from small_model import MODEL, WEIGHTS, X, Y, guess, write_inputs

FUNCTIONS = ["create", "destroy", "dlc_api", "error", "load", "predict", "save", "set_flag", "set_seed", "train_step"]
ODD = "input class: i32[batch]\ninput class_: bool[batch]\noutput new = tensor([10.0, 20, 30])[class] + class_\n"


@pytest.fixture(scope="module")
def folder(dlc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's a library")
    (folder / "odd.dl").write_text(ODD)
    dlc(dlc.source(MODEL), "--no-cuda", "--emit", "library", "-o", folder / "net")
    dlc(folder / "odd.dl", "--no-cuda", "--emit", "library", "-o", folder / "libodd-one.so")
    return folder


def test_two_static_libraries_in_one_program(folder, build, sanitized, tmp_path):
    cc = cmake_settings(build)["CMAKE_C_COMPILER"]
    flags = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-I", ROOT, "-I", folder]
    flags += ["-fsanitize=address,undefined"] if sanitized else []
    inputs = [Path(__file__).with_name("library_user.c"), folder / "libnet.a", folder / "libodd-one.a"]
    run(cc, *flags, *inputs, "-lm", "-pthread", "-o", tmp_path / "user")
    done = run(tmp_path / "user", tmp_path / "saved.safetensors")
    assert done.stdout + done.stderr == ""
    assert set(read_safetensors(tmp_path / "saved.safetensors")) == set(WEIGHTS)


@pytest.mark.unsanitized
def test_only_the_interface_is_exported_and_nothing_is_global(folder):
    for name, flag, shared in (("libnet.a", "--extern-only", []), ("libnet.so", "--dynamic", ["dlc_get_api"])):
        symbols = run("nm", flag, "--defined-only", "--just-symbols", folder / name).stdout
        assert re.findall(r"^\w+$", symbols, re.MULTILINE) == shared + [f"net_{function}" for function in FUNCTIONS]
    imports = run("nm", "--dynamic", "--undefined-only", "--just-symbols", folder / "libnet.so").stdout
    called = set(re.findall(r"^\w+", imports, re.MULTILINE))
    assert "malloc" in called or "calloc" in called
    assert not called & {"exit", "_exit", "signal", "sigaction", "stdout", "setlocale", "chdir"}


class Options(ctypes.Structure):
    _fields_ = [
        ("device", ctypes.c_char_p),
        ("batch_size", ctypes.c_int64),
        ("seed", ctypes.c_uint64),
        ("threads", ctypes.c_int32),
        ("predict_only", ctypes.c_int32),
    ]


def pointers(*arrays):
    return (ctypes.c_void_p * len(arrays))(*(None if x is None else x.ctypes.data for x in arrays))


class Net:
    """Raises RuntimeError with the library's message where a call fails."""

    def __init__(self, path, **options):
        self.library, self.model = ctypes.CDLL(str(path)), ctypes.c_void_p()
        self.library.net_error.restype = ctypes.c_char_p
        self.check(self.library.net_create(ctypes.byref(self.model), ctypes.byref(Options(**options))))

    def __del__(self):
        self.library.net_destroy(self.model)

    def check(self, status):
        if status:
            raise RuntimeError(self.library.net_error(self.model).decode())

    def call(self, name, *arguments):
        self.check(getattr(self.library, f"net_{name}")(self.model, *arguments))

    def predict(self, x=X):
        found, pick = np.zeros((len(X), 3), np.float32), np.zeros(len(X), np.int32)
        self.call("predict", ctypes.c_int64(len(X)), pointers(x, None), pointers(found, pick))
        assert (pick == found.argmax(-1)).all()
        return found

    def train(self, start, stop):
        loss = ctypes.c_double()
        self.call("train_step", ctypes.c_int64(stop - start), pointers(X[start:], Y[start:]), ctypes.byref(loss))
        return loss.value


@pytest.mark.unsanitized
def test_ctypes_trains_as_the_executable_does(dlc, folder, tmp_path):
    rows, weights = write_inputs(tmp_path)
    options = ["--no-shuffle", "--log-every", 1, "--set", "lr=0.05", "--out", tmp_path / "run"]
    run(dlc.compile(MODEL), "fit", "--data", rows, "--weights", weights, *options)

    net = Net(folder / "libnet.so")
    net.call("load", bytes(weights))
    np.testing.assert_allclose(net.predict(), guess(), atol=1e-5)
    net.call("set_flag", b"lr", ctypes.c_double(0.05))
    losses = [net.train(0, 8), net.train(8, 16), net.train(16, 21)]
    np.testing.assert_allclose(losses, [line["loss"] for line in read_log(tmp_path / "run")], rtol=1e-5)
    net.call("save", bytes(tmp_path / "saved.safetensors"))
    expected = read_safetensors(tmp_path / "run/last.safetensors")
    np.testing.assert_equal(
        read_safetensors(tmp_path / "saved.safetensors"), {name: expected[name] for name in WEIGHTS}
    )


@pytest.mark.unsanitized
def test_models_share_nothing(folder):
    def losses(seed):
        net = Net(folder / "libnet.so", seed=seed, threads=2)
        return [net.train(0, 8) for _ in range(100)]

    with leaving_no_thread():
        alone = [losses(1), losses(2)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(losses, (1, 2))) == alone
    assert alone[0] != alone[1]


@pytest.mark.unsanitized
def test_threads_that_share_a_model_get_their_own_answers_and_messages(folder):
    net = Net(folder / "libnet.so", threads=2)
    inputs = [X * np.float32(scale) for scale in range(1, 5)]
    alone = [net.predict(x) for x in inputs]

    def use(number):
        for _ in range(200):
            np.testing.assert_equal(net.predict(inputs[number]), alone[number])
            with pytest.raises(RuntimeError, match=f"'absent{number}'"):
                net.call("set_flag", f"absent{number}".encode(), ctypes.c_double(1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, range(4)))
    assert b"absent" in net.library.net_error(net.model)  # for a thread that has not failed itself


@pytest.mark.unsanitized
def test_threads_that_share_a_model_lose_no_step(folder):
    shared, alone = Net(folder / "libnet.so", threads=2), Net(folder / "libnet.so")
    with ThreadPoolExecutor(4) as pool:
        losses = list(pool.map(lambda _: shared.train(0, 8), range(200)))
    assert sorted(losses) == sorted(alone.train(0, 8) for _ in range(200))


@pytest.mark.unsanitized
def test_a_new_seed_gives_new_draws(dlc, tmp_path):
    source = dlc.source("input x: f32[batch]\noutput drawn = x + rand([batch])\n")
    dlc(source, "--no-cuda", "--emit", "library", "-o", tmp_path / "net")

    def draw(net):
        zeros, drawn = np.zeros(4, np.float32), np.zeros(4, np.float32)
        net.call("predict", ctypes.c_int64(4), pointers(zeros), pointers(drawn))
        return drawn.tolist()

    net = Net(tmp_path / "libnet.so")
    first = draw(net)
    assert draw(net) == first
    net.call("set_seed", ctypes.c_uint64(2**40))
    assert draw(net) == draw(Net(tmp_path / "libnet.so", seed=2**40))
    assert not set(draw(net)) & set(first)


@pytest.mark.unsanitized
def test_errors_are_return_values(folder, tmp_path):
    with pytest.raises(RuntimeError, match="--no-cuda"):
        Net(folder / "libnet.so", device=b"cuda")
    with pytest.raises(RuntimeError, match="memory"):
        Net(folder / "libnet.so", batch_size=2**50)
    net, server = Net(folder / "libnet.so"), Net(folder / "libnet.so", predict_only=1)
    before = net.predict()
    for fail, message in [
        (lambda: net.call("load", bytes(tmp_path / "absent")), "absent"),
        (lambda: net.call("load", None), "NULL"),
        (lambda: net.call("set_flag", b"rate", ctypes.c_double(1)), "rate"),
        (lambda: net.predict(None), "'x' is needed"),
        (lambda: net.train(0, 9), "1 to 8 rows"),
        (lambda: net.train(0, 0), "1 to 8 rows"),
        (server.predict, "no weights yet"),
        (lambda: server.train(0, 1), "predict_only"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            fail()
    np.testing.assert_equal(net.predict(), before)


@pytest.mark.unsanitized
def test_a_portable_library_with_its_weights_inside(dlc, tmp_path):
    _, weights = write_inputs(tmp_path)
    dlc(dlc.source(MODEL), "--emit", "library", "--cpu", "portable", "--weights", weights, "-o", tmp_path / "net")
    weights.unlink()
    np.testing.assert_allclose(Net(tmp_path / "libnet.so", predict_only=1).predict(), guess(), atol=1e-5)
