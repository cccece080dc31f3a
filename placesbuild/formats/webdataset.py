"""WebDataset: tar shards in which an image and its label files share a name. Plain tars of classes read too."""

import tarfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from placesbuild.formats.class_names import find_class_names
from placesbuild.formats.dataset import Sample
from placesbuild.formats.layout import (
    IMAGE_SUFFIXES,
    Samples,
    Unusable,
    find_files,
    in_split_order,
    inside,
    is_hidden,
    split_called,
    synset,
)
from placesbuild.formats.places_lists import folder_category
from placesbuild.formats.records import sample_of
from placesbuild.formats.sidecars import SIDECARS, read_sidecars
from placesbuild.imaging.measurement import MAX_BYTES, UnreadableImage
from placesbuild.imaging.refs import FileRef

_MAX_SIDECAR_BYTES = 2**24


class TarRef(NamedTuple):
    path: str
    offset: int
    size: int

    def read(self) -> bytes:
        if self.size > MAX_BYTES:
            raise UnreadableImage("file too large")
        with open(self.path, "rb", buffering=0) as stream:
            stream.seek(self.offset)
            return stream.read(self.size)

    def stamp(self) -> str:
        return f"{FileRef(self.path).stamp()}#{self.offset}"


def read(path: Path) -> Samples | None:
    if path.is_file() and path.name.lower().endswith((".tar.gz", ".tgz", ".zip")):
        raise Unusable(f"{path} is compressed, so its images cannot be read in place; unpack it first.")
    files = find_files(path, lambda name: name.endswith(".tar"), depth=2)
    if not files or (path.is_dir() and not _has_sidecars(files[0]) and _is_unpacked(files[0])):
        return None
    folder = path if path.is_dir() else path.parent

    def samples() -> Iterator[Sample]:
        names = find_class_names([folder])
        for file, split in in_split_order(files, folder):
            yield from _shard_samples(file, split, names)

    return samples


def _has_sidecars(file: Path) -> bool:
    try:
        with tarfile.open(file, "r:") as archive:
            return any(member.name.endswith((".cls", ".json")) for _, member in zip(range(8), archive, strict=False))
    except tarfile.TarError:
        return False


def _is_unpacked(archive: Path) -> bool:
    """People leave a downloaded archive beside the folders that came out of it."""
    return any(entry.is_dir() and not is_hidden(entry.name) for entry in archive.parent.iterdir())


def _members(archive: tarfile.TarFile, where: str) -> Iterator[tuple[str, str, tarfile.TarInfo]]:
    """Each file's key, which is its path up to the first dot of its name, with its last extension."""
    for member in archive:
        name = inside(member.name, where)
        if member.issym() or member.islnk():
            inside(member.linkname, where)
        if member.isfile() and not any(map(is_hidden, name.split("/"))):
            folder, slash, base = name.rpartition("/")
            yield folder + slash + base.partition(".")[0], base.rpartition(".")[2].lower(), member


def _shard_samples(file: Path, split: str | None, names: dict[int, str]) -> Iterator[Sample]:
    path = str(file)
    try:
        with tarfile.open(file, "r:") as archive:
            for key, group in groupby(_members(archive, path), key=lambda found: found[0]):
                members = [(extension, member) for _, extension, member in group]
                sidecars = {
                    extension: TarRef(path, member.offset_data, min(member.size, _MAX_SIDECAR_BYTES)).read()
                    for extension, member in members
                    if extension in SIDECARS
                }
                values = read_sidecars(sidecars, f"{path}#{key}")
                images = [member for extension, member in members if f".{extension}" in IMAGE_SUFFIXES]
                if "label" in values:
                    images = images[:1]  # The others are masks or depth maps.
                else:
                    values["label"] = synset(file.name) or folder_category(key.removeprefix(f"{file.stem}/"))
                own_split = next(filter(None, map(split_called, key.split("/")[:-2])), split)
                for image in images:
                    ref = TarRef(path, image.offset_data, image.size)
                    if sample := sample_of(ref, f"{path}#{image.name}", own_split, values, names):
                        yield sample
            # tarfile takes a file that stops between two members for a whole one.
            if TarRef(path, archive.offset, tarfile.BLOCKSIZE).read() != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError
    except tarfile.TarError:
        raise Unusable(f"{file} is not a whole, uncompressed tar file.") from None
