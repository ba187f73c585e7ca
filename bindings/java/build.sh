#!/usr/bin/env bash
# Builds one jar with the native library inside: target/tickwire.jar, or the file that is named.
# TICKWIRE_BUILT names a directory that holds Cargo's output already.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
target=${CARGO_TARGET_DIR:-$here/../../target}
jar=$(realpath --canonicalize-missing "${1:-$target/tickwire.jar}")

built=${TICKWIRE_BUILT:-}
if [[ -z $built ]]; then
    cargo build --release --manifest-path "$here/Cargo.toml" --target-dir "$target"
    built=$target/release
fi

stage=$(mktemp --directory)
trap 'rm -r "$stage"' EXIT
javac --release 17 -Xlint:all -Werror -Xdoclint:all,-missing -d "$stage" "$here"/main/tickwire/*.java
install -D --strip "$built/libtickwire_jni.so" "$stage/native/Linux-amd64/libtickwire_jni.so"
jar --create --file "$jar" -C "$stage" .
echo "$jar"
