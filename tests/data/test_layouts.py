"""Folders as people lay them out."""

import os
import shutil
import zipfile

import pytest
from PIL import Image

from lonas import LonasError
from lonas.data.readers.split_names import split_of
from lonas.data.sources import load_data
from tests.support import picture


@pytest.fixture
def lay_out(tmp_path):
    """Each folder gets five images of its own. In a name, {} stands for both cat and dog."""

    def write(*folders, suffix=".png"):
        for at, name in enumerate(
            dict.fromkeys(each.format(kind) for each in folders for kind in ("cat", "dog"))
        ):
            (folder := tmp_path / "set" / name).mkdir(parents=True, exist_ok=True)
            for number in range(5):
                picture((99, 99, 99), [at, number]).save(folder / f"{number}{suffix}")
        return tmp_path / "set"

    return write


def load(path, **options):
    return load_data(str(path), **options)


def sizes(data):
    return [len(split) for split in data.splits.values()]


def says(data, text):
    return any(text in notice for notice in data.notices)


@pytest.mark.parametrize(
    ("split", "names"),
    [
        (
            "train",
            ["seg_train", "Training Set", "TRAINSET", "fruitsTrain", "train2017", "train+val", "01.train"],
        ),
        ("validation", ["Valid-Images", "val_data", "validationdata", "dev"]),
        ("test", ["test1", "TestData", "x.testing", "holdout"]),
        (None, ["strain", "contest", "valve", "testudo", "trainers", "train_test_split", "predator"]),
    ],
)
def test_split_names(split, names):
    assert {name: split_of(name) for name in names} == dict.fromkeys(names, split)


@pytest.mark.parametrize(
    ("folders", "counts", "notice"),
    [
        (["Fit Training/{}", "final-TEST/{}"], [10, 10], None),
        (["training/{}", "validation/{}", "evaluation/{}"], [10, 10, 10], None),
        (["train/{}", "eval/{}", "test/cat"], [10, 10, 5], "no test image"),
        (["train/{}/a", "test/cat/a"], [10, 5], "no test image"),
        (
            ["a_train/a_train/{}", "a_test/a_test/{}", "a_pred/a_pred"],
            [10, 10],
            "a_pred: it has no class folders",
        ),
        (["archive/pets/train/{}", "archive/pets/test/{}"], [10, 10], "the only folder"),
        (["archive/{}", "."], [8, 2], "Ignoring images"),
        (["train/{}", "test"], [8, 2], "test: it has no class folders"),
        (["train/{}", "val/{}", "test/unknown"], [8, 10, 2], "unlabelled"),
        (["train/{}", "test/{}", "test2"], [10, 10], "test2: it has no class folders"),
        (["train/{}", "to_predict"], [8, 2], "unlabelled"),
        (["{}/Train", "{}/Test"], [10, 10], "from inside each class"),
        (["{}", "everything/copy/{}"], [8, 2], "holds the other classes again"),
        (["{}/images", "{}/Masks"], [8, 2], "masks of the photos: 10"),
        (
            ["cat/siamese", "cat/tabby", "dog/pug", "dog/collie"],
            [16, 4],
            "cat (siamese, tabby), dog (collie, pug)",
        ),
    ],
)
def test_layouts_that_are_read(lay_out, folders, counts, notice):
    data = load(lay_out(*folders))
    assert (data.classes, sizes(data)) == (["cat", "dog"], counts)
    assert says(data, notice) if notice else not data.notices


@pytest.mark.parametrize(
    "classes",
    [
        ["steam_train", "test_tube"],
        ["bullet_train", "car", "test_tube"],
        ["with_mask", "without_mask"],
        ["no", "valid"],
    ],
)
def test_classes_may_have_such_words_in_their_names(lay_out, classes):
    data = load(lay_out(*classes))
    assert (data.classes, data.notices) == (classes, [])


@pytest.mark.parametrize(
    ("folders", "cause"),
    [
        (["entrenamiento/{}", "prueba/{}"], r"hold the same folders \(cat, dog\)"),
        (["学習/{}", "学習/fox", "試験/試験/{}", "予測"], "hold the same folders"),
        (["entrenamiento/{}", "prueba/cat"], "hold the same folders"),
        (["pets/train/{}", "pets/test/{}", "figures"], "pets has a training split"),
        (["train/{}", "prueba/{}"], "could be the training split"),
        (["my_train", "my_test1"], "no class folders"),
        (["train_a/{}", "train_b/{}", "test/{}"], "same split"),
        (["test/{}"], "no train folder"),
        (["train/{}", "test/Cat"], "letter case"),
    ],
)
def test_layouts_that_are_refused(lay_out, folders, cause):
    with pytest.raises(LonasError, match=cause):
        load(lay_out(*folders))


def test_formats_that_are_not_read_are_named(lay_out):
    root = lay_out("{}")
    zipfile.ZipFile("set.zip", "w").close()
    with pytest.raises(LonasError, match="Unpack it"):
        load("set.zip")
    (root / "cat/a.heic").write_bytes(b"\0\0\0\x18ftypheix" + bytes(99))
    with pytest.raises(LonasError, match=r"HEIC.*Convert"):
        load(root)
    (root / "fox").mkdir()
    (root / "fox/a.dcm").touch()
    with pytest.raises(LonasError, match=r"only \.dcm files"):
        load(root)


def test_copies_clashes_blanks_and_lookalike_classes_are_named(lay_out):
    root = lay_out("train/{}", "train/Dog ", "test/{}")
    Image.open(root / "train/cat/1.png").save(root / "test/cat/again.bmp")
    shutil.copy(root / "train/cat/2.png", root / "train/dog/stray.png")
    Image.new("RGB", (12, 12), "navy").save(root / "train/dog/blank.png")
    data = load(root)
    assert says(
        data,
        "1 of 11 test images, which are duplicates or relatives of training images, "
        "such as test/cat/again.bmp",
    )
    assert says(data, "train/cat/2.png (cat) and train/dog/stray.png (dog)")
    assert says(data, "1 of 27 images are blank, such as train/dog/blank.png")
    assert says(data, "'Dog ' and 'dog'")


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_the_hold_out_is_the_same_at_every_size(tmp_path, suffix):
    for number in range(40):
        (folder := tmp_path / "set" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        picture((99, 99, 99), number, (80, 80)).save(folder / f"{number}{suffix}")
    assert len({tuple(load("set", image_size=(side, side)).test.rows.tolist()) for side in (4, 16, 64)}) == 1


def test_names_that_are_not_utf8_stay_apart(lay_out):
    assert load(lay_out(os.fsdecode(b"caf\xe9"), os.fsdecode(b"caf\xe8"))).classes == ["caf\\xe8", "caf\\xe9"]


ROWS = [(f"{number:03}", "cat" if number % 2 else "dog") for number in range(10)]


def sheet(header, line):
    return header + "".join(
        line.format(name, label, int(name), int(label == "cat"), int(label == "dog")) for name, label in ROWS
    )


@pytest.fixture
def flat(tmp_path):
    (tmp_path / "set/images").mkdir(parents=True)
    for name, _ in ROWS:
        picture((99, 99, 99), int(name)).save(tmp_path / f"set/images/{name}.png")
    return tmp_path / "set"


def labelled(data):
    pairs = (zip(split.rows.tolist(), split.labels.tolist(), strict=True) for split in data.splits.values())
    return sorted((data.files[row][-7:-4], data.classes[label]) for each in pairs for row, label in each)


@pytest.mark.parametrize(
    "text",
    [
        sheet("file,label\n", "{0}.png,{1}\n"),
        sheet("", "images/{0}.png\t{1}\n"),
        sheet("\ufeffsep=;\r\nMy pets;;\r\n;;\r\nTier;Datei;\r\n", '" {1} ";C:\\pets\\images\\{0}.PNG;\r\n'),
        sheet(",image_id,age,Class Name\n", "{2},{2},3,{1}\n"),
        sheet("filename, cat, dog\n", "{0}.png, {3}, {4}\n"),
    ],
)
def test_label_files_as_people_save_them(flat, text):
    (flat / "labels.csv").write_text(text, newline="")
    (flat / "sample_submission.csv").write_text(sheet("file,label\n", "{0}.png,cat\n"))
    for source in (flat, flat / "labels.csv"):
        data = load(source)
        assert (labelled(data), data.notices) == (ROWS, [])


def test_label_files_give_the_splits_and_count_what_is_missing(lay_out):
    root = lay_out("train_images", "test_images")
    (root / "train.csv").write_text("id,label\n9,cat\n0,cat\n1,dog\n2,cat\n3,dog\n")
    (root / "test.csv").write_text("id,label\n" + "".join(f"{number},dog\n" for number in range(5)))
    data = load(root)
    assert [data.files[row] for row in data.test.rows] == [f"test_images/{number}.png" for number in range(5)]
    assert sizes(data) == [4, 5] and says(data, "row 2, '9'") and says(data, "no label: 1")


def test_a_split_column(flat):
    (flat / "all.csv").write_text(
        "file,split,kind\n" + "".join(f"{n},{'Train' if n < '006' else 'test'},{k}\n" for n, k in ROWS)
    )
    assert sizes(load(flat)) == [6, 4]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (sheet("file,colour,kind\n", "{0}.png,red,{1}\n"), "could be in any of: colour, kind"),
        (sheet("file,label\n", "{0}.png,{1}\n") + "003.png,dog\n", "row 12: 003.png has both the labels"),
        (sheet("file,label\n", "{0}.png,0.{2}\n"), "row 3.*a fraction"),
        (sheet("file,a,b\n", "{0}.png,1,{3}\n"), "row 3 marks 2 classes"),
        (sheet("file,label\n", "x{0}.png,{1}\n"), "labels.csv gives no labels"),
    ],
)
def test_label_files_that_are_refused(flat, text, cause):
    (flat / "labels.csv").write_text(text)
    with pytest.raises(LonasError, match=cause):
        load(flat)


def test_a_label_file_beside_folders(lay_out):
    root = lay_out("part_1", "part_2")
    rows = "file,label\n" + "".join(
        f"part_{part}/{n}.png,{'ab'[n % 2]}\n" for part in (1, 2) for n in range(5)
    )
    (root / "meta.csv").write_text(rows)
    assert load(root).classes == ["a", "b"]
    for old, new in (("part_1", "cat"), ("part_2", "dog")):
        (root / old).rename(root / new)
        (root / "meta.csv").write_text(rows := rows.replace(old, new))
    with pytest.raises(LonasError, match="give different classes"):
        load(root)


def test_class_folders_for_training_and_a_label_file_for_the_test_images(lay_out):
    root = lay_out("Train/{}", "Test")
    (root / "Test.csv").write_text(
        "Width,ClassId,Path\n" + "".join(f"12,dog,Test/{n}.png\n" for n in range(5))
    )
    assert load(root).test.labels.tolist() == [1] * 5
    (root / "Test.csv").write_text("Path\n" + "".join(f"Test/{n}.png\n" for n in range(5)))
    assert says(load(root), "unlabelled")
