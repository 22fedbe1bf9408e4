#!/bin/bash
# Build and run the image without a Docker engine or a registry. Run it as root.
#
#   deploy/try-image.sh DIRECTORY [MODEL]
#
# DIRECTORY/base substitutes for the base image. debootstrap creates it only if it does not exist, so
# certificates or pip settings that a network needs can be added to it. Its Python is a copy of the
# project's, which must be relocatable, like the builds that uv downloads.
set -euo pipefail
directory=$(realpath -m "${1:?usage: try-image.sh DIRECTORY [MODEL]}") model=${2:-builtin}
cd "$(dirname "$0")/.."
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$directory/storage" --runroot "$directory/run" --storage-driver vfs "$@"; }
trap 'buildah rm --all >/dev/null; buildah rmi --all --force >/dev/null' EXIT

mkdir -p "$directory"
[ -d "$directory/base" ] ||
    debootstrap --variant=minbase --include=ca-certificates trixie "$directory/base"
base=$(buildah from scratch)
buildah add --quiet "$base" "$directory/base" /
buildah add --quiet "$base" "$(.venv/bin/python -c 'import sys; print(sys.base_prefix)')" /usr/local
buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$base"
buildah commit --quiet --rm "$base" local-base
buildah build --format docker --pull-never --build-arg BASE=local-base --build-arg "MODEL=$model" -t ctcd .

root=$(buildah mount "$(buildah from --pull-never ctcd)")
buildah inspect --type image ctcd >"$directory/image.json"
for worker_count in 1 2; do
    unshare --mount --net --pid --fork --kill-child \
        python3 deploy/smoke_test.py "$root" "$directory/image.json" "$worker_count"
done
