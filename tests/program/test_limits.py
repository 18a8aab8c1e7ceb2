"""What is past a limit of docs/files.md, cut or altered is refused, in little memory and time."""

import io
import os
import resource
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

MODELS = sorted((Path(__file__).resolve().parents[1] / "fixtures/models").iterdir())
MEGABYTES = 256


@pytest.fixture
def refuses(suffice):
    program = Path(suffice.path).read_bytes()
    sanitized = b"__asan_init" in program or b"__tsan_init" in program  # they reserve terabytes
    environment = os.environ | {"ASAN_OPTIONS": f"max_allocation_size_mb={MEGABYTES}"}

    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        if not sanitized:
            resource.setrlimit(resource.RLIMIT_AS, (MEGABYTES << 20,) * 2)

    def check(name, cause):
        line = f"info {name} --threads 1"
        message = suffice.run(line, status=(2,), preexec_fn=cap, env=environment).stderr
        assert name in message and cause in message

    return check


def header(shape):
    file = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ((1,) * 9, "at most 8"),
        ((2**31, 2**31), "too large"),
        ((2**70,), "as a length"),
        ((-1, 2), "length -1"),
        ((2**20, 2**20), "cut short"),
        ((2**50, 0), "limit"),
    ],
)
def test_a_shape_past_a_limit(refuses, shape, cause):
    Path("x.npy").write_bytes(header(shape) + bytes(64))
    refuses("x.npy", cause)
    with zipfile.ZipFile("x.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("x.npy")
    refuses("x.npz", cause)


def test_inflation_past_the_limit(refuses):
    with (
        zipfile.ZipFile("bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("x.npy", "w") as member,
    ):
        member.write(header((260, 2**17)))
        for _ in range(260):
            member.write(bytes(2**20))
    refuses("bomb.npz", "above the limit")


def test_inflation_past_the_ceiling(refuses):
    """A file of 40 MB could inflate 500 times over, were it not for the ceiling of 16 GiB."""
    with zipfile.ZipFile("vast.npz", "w") as archive:
        archive.writestr("x.npy", bytes(40 << 20))
        member = archive.getinfo("x.npy")
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, (16 << 30) + 1
    refuses("vast.npz", f"above the limit of {16 << 30}")


def test_json_past_the_limits(refuses):
    wide = "{" + ",".join(f'"{i}":0' for i in range(200_000)) + "}"
    for json, cause in (("[" * 10**6, "64 deep"), (wide, "10000 entries")):
        with zipfile.ZipFile("m.npz", "w") as archive:
            archive.writestr("suffice.json", json)
        refuses("m.npz", cause)


def test_a_piece_that_claims_a_vast_table(refuses):
    Path("x").mkdir()
    Path("x/1.txt").write_text("1.5 2.5\n# suffice piece: from row 1 of 2000000000\n")
    refuses("x", "1 in 1000")


@pytest.mark.parametrize("model", MODELS, ids=lambda path: path.stem)
def test_a_cut_or_altered_model_of_each_kind(refuses, model):
    whole = model.read_bytes()
    for size in (len(whole) // 2, len(whole) - 1):
        Path("m.npz").write_bytes(whole[:size])
        refuses("m.npz", "cut short")

    with zipfile.ZipFile(model) as old, zipfile.ZipFile("m.npz", "w") as new:
        *others, last = old.namelist()
        for name in others:
            new.writestr(name, old.read(name))
        new.writestr(last, old.read(last)[:-1] + bytes([old.read(last)[-1] ^ 1]))
    refuses("m.npz", "altered")

    shutil.copy(model, "m.npz")
    with zipfile.ZipFile("m.npz", "a") as archive:
        archive.writestr("more.npy", header((0,)))
    refuses("m.npz", "altered")
