"""Recursive directory listing that follows symbolic links."""

from collections import deque
from pathlib import Path
from typing import NamedTuple


class DirectoryTree(NamedTuple):
    """`inaccessible` holds the dangling links and the directories that cannot be listed."""

    files: list[Path]
    inaccessible: list[Path]


def scan_directory(root: Path) -> DirectoryTree:
    """List the entries below `root` in sorted order, except hidden ones such as macOS's `._` files.

    Each directory is visited once, so link cycles terminate. Linked directories are visited last,
    so a directory inside `root` is listed under its real path.
    """
    files, inaccessible = list[Path](), list[Path]()
    pending, visited = deque([root]), set[Path]()
    while pending:
        directory = pending.popleft()
        if (real_path := directory.resolve()) in visited:
            continue
        visited.add(real_path)
        try:
            entries = sorted(path for path in directory.iterdir() if not path.name.startswith("."))
        except OSError:
            inaccessible.append(directory)
            continue
        for path in entries:
            if path.is_file():
                files.append(path)
            elif path.is_dir():
                pending.insert(len(pending) if path.is_symlink() else 0, path)
            elif not path.exists():
                inaccessible.append(path)
    return DirectoryTree(sorted(files), sorted(inaccessible))
