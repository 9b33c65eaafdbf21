"""MNIST on the real files, and CelebA on generated files in its format."""

import gzip
import shutil

import numpy as np
import pytest
from PIL import Image

from dpfair.data.builtin import celeba
from dpfair.data.builtin.sources import cache_dir
from dpfair.data.dataset import NO_GROUP, FoldRequest
from dpfair.errors import UserError

FACES = 30
ATTRIBUTES = ["5_o_Clock_Shadow", "Eyeglasses", "Male", "Young"]
VALUES = np.random.default_rng(0).choice([-1, 1], (FACES, len(ATTRIBUTES)))
PARTITIONS = [0] * 20 + [1] * 5 + [2] * 5


def first_fold(dataset, data_dir):
    return dataset.fold(FoldRequest(data_dir, 0, 5, 0, None))


@pytest.fixture
def faces(tmp_path):
    """Face i is red 8 * i in its top half and black in its bottom half."""
    folder = tmp_path / "data" / "celeba"
    (folder / "img_align_celeba").mkdir(parents=True)
    names = [f"{number:06}.jpg" for number in range(1, FACES + 1)]
    for number, name in enumerate(names):
        pixels = np.zeros((218, 178, 3), np.uint8)
        pixels[:109, :, 0] = 8 * number
        Image.fromarray(pixels).save(folder / "img_align_celeba" / name, quality=95)
    rows = [
        f"{name} " + " ".join(f"{v:2}" for v in values).lstrip() for name, values in zip(names, VALUES, strict=True)
    ]
    lines = [str(FACES), " ".join(ATTRIBUTES) + " ", *rows]
    (folder / "list_attr_celeba.txt").write_text("\n".join(lines) + "\n", newline="\r\n")
    lines = [f"{name} {part}\n" for name, part in zip(names, PARTITIONS, strict=True)]
    (folder / "list_eval_partition.txt").write_text("".join(lines), newline="\r\n")
    return folder


def test_celeba_labels_groups_splits_and_pixels(builtin, faces, monkeypatch):
    monkeypatch.setattr(celeba, "BLOCK", 7)
    fold = first_fold(builtin("celeba", encoding="demelius"), faces.parent)
    np.testing.assert_array_equal(fold.data.labels, VALUES[:, 2] == 1)
    np.testing.assert_array_equal(fold.data.groups, VALUES[:, 1] == 1)
    assert (fold.data.class_names[1], fold.data.group_names[1]) == ("Male", "Eyeglasses")
    assert sorted([*fold.train, *fold.validation]) == list(range(25))
    assert fold.test.tolist() == list(range(25, 30))
    images = fold.data.features.dense()
    assert images.shape == (FACES, 64, 64, 3)
    np.testing.assert_allclose(images[:, :28, :, 0].mean(axis=(1, 2)), np.arange(FACES) * 8 / 255, atol=0.01)
    assert max(images[:, 36:].max(), images[:, :28, :, 1:].max()) < 0.03
    assert isinstance(fold.data.features.pixels.base, np.memmap)


def test_celeba_decodes_once_for_any_target_and_groups(builtin, faces, monkeypatch):
    builtin("celeba").fingerprint(faces.parent)
    monkeypatch.setattr(celeba, "_pixels", lambda path: pytest.fail("decoded again"))
    data = first_fold(builtin("celeba", target="young", groups=["Male", "Eyeglasses"]), faces.parent).data
    np.testing.assert_array_equal(data.labels, VALUES[:, 3] == 1)
    in_group = data.groups == data.group_names.index("Male, Not Eyeglasses")
    np.testing.assert_array_equal(in_group, (VALUES[:, 2] == 1) & (VALUES[:, 1] == -1))


def test_celeba_fingerprint_follows_the_pixels_not_the_place(builtin, faces, tmp_path):
    dataset = builtin("celeba")
    shutil.copytree(faces, tmp_path / "moved" / "celeba", copy_function=shutil.copy)
    before = dataset.load(faces.parent).fingerprint
    assert dataset.load(tmp_path / "moved").fingerprint == before
    Image.new("L", (178, 218), 200).save(faces / "img_align_celeba/000003.jpg")
    assert dataset.load(faces.parent).fingerprint != before


@pytest.mark.parametrize(
    ("name", "keep", "message"),
    [
        ("list_attr_celeba.txt", None, "is missing"),
        ("list_attr_celeba.txt", -40, "cut short"),
        ("list_attr_celeba.txt", -5, "cut short"),
        ("list_attr_celeba.txt", 0, "cut short"),
        ("list_eval_partition.txt", -20, "cut short"),
        ("list_eval_partition.txt", 0, "cut short"),
        ("img_align_celeba/000007.jpg", None, r"Cannot find .*000007\.jpg"),
        ("img_align_celeba/000007.jpg", 700, r"Cannot decode .*000007\.jpg"),
    ],
)
def test_celeba_names_the_damaged_file_and_caches_nothing(builtin, faces, name, keep, message):
    if keep is None:
        (faces / name).unlink()
    else:
        (faces / name).write_bytes((faces / name).read_bytes()[:keep])
    with pytest.raises(UserError, match=message):
        builtin("celeba").fingerprint(faces.parent)
    assert not list(cache_dir().rglob("*.bin"))


def test_celeba_explains_what_it_needs(builtin, faces):
    with pytest.raises(UserError, match="set data_dir"):
        builtin("celeba").fingerprint(None)
    with pytest.raises(UserError, match=r"Use one of: .*Young"):
        builtin("celeba", groups="Old").fingerprint(faces.parent)


def test_mnist_thins_only_the_training_eights(builtin, real_data):
    fold = first_fold(builtin("mnist", encoding="demelius"), real_data)
    data = fold.data
    counts = np.bincount(data.labels[np.concatenate([fold.train, fold.validation])])
    assert counts.tolist() == [5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, round(0.09 * 5851), 5949]
    raw = gzip.decompress((real_data / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    assert data.features.pixels[fold.test].tobytes() == raw[16:]
    assert data.labels[fold.test][:10].tolist() == [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]
    assert data.group_classes == (2, 8)
    assert data.groups.tolist() == [{2: 0, 8: 1}.get(label, NO_GROUP) for label in data.labels]
    assert data.features.shape == (28, 28, 1)


def test_mnist_keeps_images_with_their_labels(builtin, real_data):
    thinned, whole = (builtin("mnist", eights=share).load(real_data).data for share in (0.09, 1))
    assert len(whole.labels) == 70_000
    label_of = {image.tobytes(): label for image, label in zip(whole.features.pixels, whole.labels, strict=True)}
    assert [label_of[image.tobytes()] for image in thinned.features.pixels] == thinned.labels.tolist()
