"""Errors whose message is meant for the user."""


class PlacesbuildError(Exception):
    """The job cannot be done; the message names the cause in one sentence."""


class UsageError(PlacesbuildError):
    """An option or setting has a value that can never work."""


class TooFewImages(PlacesbuildError):
    """There is not enough to measure."""


def refuse_newer(path: object, version: int, understood: int) -> None:
    if version > understood:
        raise PlacesbuildError(f"{path} has format version {version}, from a newer placesbuild; upgrade to open it.")
