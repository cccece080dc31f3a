"""Croissant 1.0 metadata: the index as one record set and, where the format allows, the images as another."""

import hashlib
from pathlib import Path
from typing import Any

from placesbuild.formats.release_files import INDEX
from placesbuild.release.description import Description
from placesbuild.release.export import ATTRIBUTION, INDEX_COLUMNS

CROISSANT = "croissant.json"
_INTEGER_COLUMNS = ("label", "width", "height")
_TERMS = (  # noqa: SIM905
    "citeAs column equivalentProperty extract field fileObject fileProperty fileSet format includes isLiveDataset "
    "jsonPath key md5 parentField path recordSet references regex repeated replace samplingRate separator source "
    "subField transform"
).split()
_CONTEXT = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "data": {"@id": "cr:data", "@type": "@json"},
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS},
}
_LOOSE = (["image/jpeg", "image/png"], ["*.jpg", "*.png"])
_FILE_SETS = {
    "imagefolder": _LOOSE,
    "places": _LOOSE,
    "parquet": (["application/x-parquet"], ["data/*.parquet"]),
    "webdataset": (["application/x-tar"], ["*.tar"]),
    "hdf5": (["application/x-hdf5"], ["*.h5"]),
    "urls": (["text/csv"], ["urls.csv"]),
}


def croissant(release: Description, root: Path) -> dict[str, Any]:
    media_types, patterns = _FILE_SETS[release.format]
    files = {
        "@type": "cr:FileSet",
        "@id": "files",
        "name": "files",
        "encodingFormat": media_types,
        "includes": patterns,
    }
    index = [
        _field(f"index/{column}", "sc:Integer" if column in _INTEGER_COLUMNS else "sc:Text", INDEX, column=column)
        for column in INDEX_COLUMNS
    ]
    record_sets = {"index": index, "images": _image_fields(release.format)}
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": release.name,
        "description": release.summary,
        "identifier": f"sha256:{release.digest}",
        "version": "1.0.0",
        "license": f"Each image has its own; see {ATTRIBUTION}.",
        "distribution": [_table_file(root, INDEX), _table_file(root, ATTRIBUTION), files],
        "recordSet": [
            {"@type": "cr:RecordSet", "@id": name, "name": name, "field": fields}
            for name, fields in record_sets.items()
            if fields
        ],
    }


def _table_file(root: Path, name: str) -> dict[str, str]:
    with (root / name).open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256").hexdigest()
    file = {"@type": "cr:FileObject", "@id": name, "name": name}
    return {**file, "contentUrl": name, "encodingFormat": "text/csv", "sha256": digest}


def _field(name: str, data_type: str, holder: str, **extract: str) -> dict[str, Any]:
    source = {"fileObject" if holder == INDEX else "fileSet": {"@id": holder}, "extract": extract}
    return {"@type": "cr:Field", "@id": name, "name": name, "dataType": data_type, "source": source}


def _image_fields(format: str) -> list[dict[str, Any]]:
    if format == "parquet":
        columns = {"id": "sc:Text", "label": "sc:Integer", "image": "sc:ImageObject"}
        fields = [_field(f"images/{name}", kind, "files", column=name) for name, kind in columns.items()]
        fields[-1]["source"]["transform"] = {"jsonPath": "bytes"}
        return fields
    if _FILE_SETS[format] != _LOOSE:
        return []
    file = _field("images/file", "sc:Text", "files", fileProperty="fullpath")
    return [file, _field("images/image", "sc:ImageObject", "files", fileProperty="content")]
