"""Removing a JPEG file's metadata without touching its pixels."""

import re
from typing import NamedTuple

_START, _END = b"\xff\xd8", b"\xff\xd9"
_SCAN, _END_MARKER, _COMMENT, _EXIF_OR_XMP = 0xDA, 0xD9, 0xFE, 0xE1
_APPLICATION = range(0xE0, 0xF0)
# These say how to show the colours. A JFIF segment may hold a thumbnail, but no text.
_NEEDED = {0xE0: b"JFIF\0", 0xE2: b"ICC_PROFILE\0", 0xEE: b"Adobe"}
_COMMON_FRAMES = (0xC0, 0xC1, 0xC2)
# In a scan, 0xFF followed by 0 is data, and restart markers belong to the scan.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


class Stripped(NamedTuple):
    data: bytes
    may_be_turned: bool
    """Whether the file had metadata that can give an orientation."""


def strip_metadata(data: bytes) -> Stripped | None:
    """Drop Exif, XMP, IPTC, comments and all that follows the picture, such as a phone's video or second picture.

    None for a file that not every loader reads as grey or RGB.
    """
    parts, position, may_be_turned, ordinary = [_START], 2, False, False
    while (found := _MARKER.search(data, position)) and (marker := found[0][1]) != _END_MARKER:
        body = found.end() + 2
        position = found.end() + max(2, int.from_bytes(data[found.end() : body]))
        if marker == _SCAN:
            following = _MARKER.search(data, position)
            position = following.start() if following else len(data)
        elif marker in _COMMON_FRAMES:
            ordinary = data[body : body + 1] == b"\x08" and data[body + 5 : body + 6] in (b"\x01", b"\x03")
        may_be_turned |= marker == _EXIF_OR_XMP
        is_metadata = marker in _APPLICATION or marker == _COMMENT
        if not is_metadata or (marker in _NEEDED and data.startswith(_NEEDED[marker], body)):
            parts.append(data[found.start() : position])
    return Stripped(b"".join([*parts, _END]), may_be_turned) if ordinary else None
