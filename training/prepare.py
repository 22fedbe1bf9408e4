"""Download Debian's font and text packages, and write their glyphs and text to one file."""

import argparse
import subprocess
from pathlib import Path

from training import corpus, fonts
from training.assets import Assets, save_assets
from training.faces import load_font_groups


def download_package(package: str, package_directory: Path) -> None:
    """Download and unpack a Debian package, unless it is already unpacked."""
    if (package_directory / package).exists():
        return
    subprocess.run(["apt-get", "download", package], cwd=package_directory, check=True)
    archive = next(package_directory.glob(f"{package}_*.deb"))
    temporary_directory = package_directory / f"{package}.partial"
    subprocess.run(["dpkg", "--extract", archive, temporary_directory], check=True)
    temporary_directory.rename(package_directory / package)


def prepare_assets(package_directory: Path, assets_file: Path) -> None:
    package_directory.mkdir(parents=True, exist_ok=True)
    font_packages = {name for group in load_font_groups().values() for name in group["packages"]}
    for package in (*sorted(font_packages), *corpus.TEXT_PACKAGES):
        download_package(package, package_directory)
    text_corpus = corpus.build_corpus(package_directory)
    faces = list(fonts.rasterize_faces(package_directory))
    save_assets(Assets(faces, text_corpus), assets_file)
    print(f"{len(faces)} faces from {len({face.name for face in faces})} font files", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training.prepare", description=__doc__)
    parser.add_argument("package_directory", type=Path, help="directory to unpack packages into")
    parser.add_argument("assets", type=Path, help="file to write")
    arguments = parser.parse_args()
    prepare_assets(arguments.package_directory, arguments.assets)


if __name__ == "__main__":
    main()
