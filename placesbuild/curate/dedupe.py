"""`dedupe`: find the copies in a workspace."""

from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.verdicts import settle


def find_new_copies(workspace: Workspace, *, hash_only: bool = False) -> None:
    """Search for copies of the images that are new since the last search, and settle the verdicts."""
    settle(workspace)
