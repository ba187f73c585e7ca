#!/usr/bin/env bash
# Builds the C library and installs it, with its header and pkg-config file, under PREFIX.
# TICKWIRE_BUILT names a directory that holds Cargo's output already.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
prefix=$(realpath --canonicalize-missing "${1:?usage: install.sh PREFIX}")

built=${TICKWIRE_BUILT:-}
if [[ -z $built ]]; then
    target=${CARGO_TARGET_DIR:-$here/../../target}
    cargo build --release --manifest-path "$here/Cargo.toml" --target-dir "$target"
    built=$target/release
fi
package=$(cargo pkgid --offline --manifest-path "$here/Cargo.toml")

install -D -m 644 "$here/include/tickwire.h" "$prefix/include/tickwire.h"
install -D -m 755 "$built/libtickwire_c.so" "$prefix/lib/libtickwire.so"
install -D -m 644 "$built/libtickwire_c.a" "$prefix/lib/libtickwire.a"
install -D -m 644 /dev/stdin "$prefix/lib/pkgconfig/tickwire.pc" <<END
prefix=${prefix// /\\ }

Name: tickwire
Description: Low-latency reliable multicast, unicast and streaming queues, with no daemon
Version: ${package##*[#@]}
Cflags: -I\${prefix}/include
Libs: -L\${prefix}/lib -ltickwire
Libs.private: -lpthread -ldl -lm
END
