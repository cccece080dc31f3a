"""Finding the data files that ship with the package, and reading settings files."""

import tomllib
from pathlib import Path
from typing import TypeVar

from placesbuild.errors import PlacesbuildError, UsageError

Settings = TypeVar("Settings")

# A wheel holds the folder inside the package; a checkout holds it beside the package.
_PACKAGED = Path(__file__).with_name("bundled")
ROOT = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parent.with_name("manifests")


def bundled(kind: str, suffix: str) -> dict[str, Path]:
    """The shipped manifests of one kind (a folder of `manifests/`), by name."""
    return {path.stem: path for path in sorted((ROOT / kind).glob(f"*{suffix}"))}


def locate(kind: str, name: str | Path, suffix: str = ".toml") -> Path:
    """Resolve a NAME|FILE argument."""
    shipped = bundled(kind, suffix)
    if Path(name).is_file():
        return Path(name)
    if str(name).lower() in shipped:
        return shipped[str(name).lower()]
    raise UsageError(f"'{name}' is neither a file nor one of the {kind} built in: {', '.join(shipped)}.")


def read_settings(path: Path, shape: type[Settings]) -> Settings:
    """Read a TOML file into a dataclass. Unknown keys are errors, at any depth."""
    from pydantic import TypeAdapter, ValidationError

    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        return TypeAdapter(shape).validate_python(values, extra="forbid")
    except UnicodeDecodeError:
        raise PlacesbuildError(f"{path} is not UTF-8 text, which TOML must be.") from None
    except tomllib.TOMLDecodeError as error:
        raise PlacesbuildError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc']))}: "
            + ("unknown key" if fault["type"] == "unexpected_keyword_argument" else fault["msg"].lower())
            for fault in error.errors()
        ]
        raise PlacesbuildError(f"{path}: {'; '.join(faults)}.") from None
