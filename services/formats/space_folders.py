"""The folder that a space is published from. The harness reads it too, so this needs nothing else of ours."""

from pathlib import Path

MAX_CODE_BYTES, MAX_FILES = 20 << 20, 500
TOO_MUCH_CODE = f"A space may have {MAX_CODE_BYTES >> 20} MiB of code, in up to {MAX_FILES} files."


def read_folder(folder: Path) -> dict[str, bytes]:
    """By path, without hidden files. Raises ValueError."""
    if not (folder := folder.expanduser()).is_dir():
        raise ValueError(f"{folder} is not a folder.")
    files, size = dict[str, bytes](), 0
    for parent, folders, names in folder.walk():
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (parent / name for name in names if not name.startswith(".") and (parent / name).is_file()):
            if (size := size + path.stat().st_size) > MAX_CODE_BYTES or len(files) == MAX_FILES:
                raise ValueError(TOO_MUCH_CODE)
            files[str(path.relative_to(folder)).encode(errors="replace").decode()] = path.read_bytes()
    return dict(sorted(files.items()))
