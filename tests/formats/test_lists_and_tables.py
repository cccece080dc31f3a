import shutil
from pathlib import Path

import pytest

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.readers import open_dataset
from placesbuild.imaging.refs import read_all
from tests.support import write_files


def read(root, images, texts, name=""):
    write_files(root, dict.fromkeys(images, b"x") | {file: text.encode() for file, text in texts.items()})
    samples = open_dataset(root / name).samples()
    return [(str(Path(sample.origin).relative_to(root)), sample.category, sample.split) for sample in samples]


def test_places365_keeps_whole_names_and_skips_the_unlabelled_test_list(tmp_path):
    texts = {
        "categories_places365.txt": "/a/apartment_building/outdoor 0\r\n/c/church/outdoor 1",
        "places365_train_standard.txt": "/c/church/outdoor/1.jpg 1\r\n",
        "places365_val.txt": "1.jpg 0",
        "places365_test.txt": "1.jpg\n",
    }
    assert read(tmp_path, ["data_256/c/church/outdoor/1.jpg", "val_256/1.jpg", "test_256/1.jpg"], texts) == [
        ("data_256/c/church/outdoor/1.jpg", "church/outdoor", "train"),
        ("val_256/1.jpg", "apartment_building/outdoor", "val"),
    ]


def test_places205_as_it_unpacks(tmp_path):
    root = "data/vision/torralba/deeplearning/images256"
    texts = {
        "trainvalsplit_places205/train_places205.csv": "a/abbey/1.jpg 0\nb/bakery/shop/1.jpg 1\n",
        "trainvalsplit_places205/val_places205.csv": "a/abbey/2.jpg 0\n",
    }
    images = [f"{root}/{name}" for name in ("a/abbey/1.jpg", "b/bakery/shop/1.jpg", "a/abbey/2.jpg")]
    expected = zip(images, ["abbey", "bakery/shop", "abbey"], ["train", "train", "val"], strict=True)
    assert read(tmp_path, images, texts) == list(expected)


def test_sun397_opens_the_first_partition_or_the_one_named(tmp_path):
    first, second = images = ["SUN397/a/abbey/1.jpg", "SUN397/a/abbey/2.jpg"]
    numbers = {"Training_01": 1, "Testing_01": 2, "Training_02": 2, "Testing_02": 1}
    texts = {f"{name}.txt": f"/a/abbey/{number}.jpg\n" for name, number in numbers.items()}
    assert read(tmp_path, images, texts) == [(first, "abbey", "train"), (second, "abbey", "test")]
    assert read(tmp_path, [], {}, "Testing_02.txt") == [(second, "abbey", "train"), (first, "abbey", "test")]
    unpacked = {f"Partitions/{name}": text for name, text in texts.items()}
    assert read(tmp_path, [], unpacked, "Partitions/Training_02.txt") == read(tmp_path, [], {}, "Testing_02.txt")


@pytest.mark.parametrize(
    ("published", "name", "root", "categories"),
    [
        ("mit67_TestImages.txt", "TestImages.txt", "Images/", 67),
        ("sun397_Training_01.head.txt", "Training_01.txt", "SUN397", 6),
    ],
)
def test_published_lists(data, tmp_path, published, name, root, categories):
    lines = (data / "lists" / published).read_text().splitlines()
    shutil.copy(data / "lists" / published, tmp_path / name)
    samples = read(tmp_path, [root + lines[0]], {})
    assert [file for file, _, _ in samples] == [root + line for line in lines]
    assert len({category for _, category, _ in samples}) == categories


@pytest.mark.parametrize(
    ("published", "count"),
    [("categories_places365.txt", 365), ("categories_hybrid1365.txt", 1365), ("sun397_ClassName.txt", 397)],
)
def test_published_class_lists_keep_every_class_apart(data, tmp_path, published, count):
    shutil.copy(data / "lists" / published, tmp_path)
    samples = read(tmp_path, ["0.jpg"], {"val.txt": "".join(f"{n}.jpg {n}\n" for n in range(count))})
    assert len({category for _, category, _ in samples}) == count


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"train.txt": "a/1.jpg 0\n../secret.jpg 0\n"}, "line 2.*outside the dataset"),
        ({"train.txt": "a/1.jpg 7\n", "classes.txt": "cat\ndog\n"}, "class 7 is not in the class list"),
        ({"train.txt": "b/9.jpg 0\n"}, "such as b/9.jpg, are not under"),
        ({"labels.csv": "1.jpg,cat\n../secret.jpg,dog\n"}, "line 2.*outside the dataset"),
        ({"labels.csv": "/elsewhere/secret.jpg,dog\n"}, "outside the dataset"),
        ({"labels.csv": "1.jpg,cat,red\n"}, "several columns that could be the label"),
        ({"labels.csv": "7.jpg,cat\n"}, "names none of the images"),
        ({"labels.csv": "file,label,split\n1.jpg,cat,later\n"}, "'later' is not a split"),
        ({"labels.csv": "1,cat\n", "1.png": ""}, "could be 1.png or"),
        ({"one.csv": "1.jpg,cat\n", "two.csv": "1.jpg,dog\n"}, "several label tables"),
    ],
)
def test_faults_are_named(tmp_path, texts, message):
    with pytest.raises(PlacesbuildError, match=message):
        read(tmp_path, ["images/1.jpg"], {name: text.replace("a/1", "1") for name, text in texts.items()})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels.csv", "007,café\nb.2,bar\n"),
        ("labels.csv", "\ufeffFile Name;Label\r\n007.jpg;café\r\n\r\nB.2.PNG;bar"),
        ("labels.csv", "My rooms\n\nphoto,room\n7,café\nb.2,bar\n"),
        ("rooms.tsv", "café\timages/007.jpg\nbar\timages\\b.2.png\n"),
        ("labels.csv", ",class,image,notes\n0,café,007.jpg,dark\n1,bar,b.2.png,\n2,,c.jpg,\n"),
        ("labels.txt", "007.jpg café\nb.2.png bar\n"),
        ("metadata.jsonl", '{"file_name": "007.jpg", "label": "café"}\n{"label": "bar", "file_name": "b.2.png"}\n'),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, text):
    expected = [("images/007.jpg", "café", None), ("images/b.2.png", "bar", None)]
    assert read(tmp_path, ["images/007.jpg", "images/b.2.png", "images/c.jpg"], {name: text}) == expected
    assert read(tmp_path, [], {}, name) == expected


def test_a_row_without_its_file_reads_as_missing(tmp_path):
    write_files(tmp_path, {"b.jpg": b"x", "labels.csv": b"a,cat\nb,cat\nc,dog\n"})
    refs = (sample.ref for sample in open_dataset(tmp_path).samples())
    assert list(read_all(refs)) == ["missing file", b"x", "missing file"]


def test_splits_come_from_a_column_or_from_the_tables_names(tmp_path):
    images, expected = ["train/1.jpg", "test/1.jpg"], [("train/1.jpg", "cat", "train"), ("test/1.jpg", "dog", "test")]
    assert read(tmp_path / "one", images, {"labels.csv": "1,cat,train\n1,dog,Testing\n"}) == expected
    assert read(tmp_path / "two", images, {"train.csv": "id,label\n1,cat\n", "test.csv": "1,dog\n"}) == expected


def test_other_tables_beside_class_folders_are_not_the_labels(tmp_path):
    texts = {"credits.csv": "1.jpg,me\n2.jpg,me\n", "metadata.csv": "file_name,text\ncat/1.jpg,asleep\n"}
    assert [row[1] for row in read(tmp_path, ["cat/1.jpg", "dog/2.jpg"], texts)] == ["cat", "dog"]
