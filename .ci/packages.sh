#!/usr/bin/env bash
# Checks what a user installs, outside the checkout: the packages, the command from them and from a
# git URL, and the README's example in a fresh project. It takes what is committed.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
work=$(mktemp --directory)
trap 'rm -rf "$work"' EXIT

# One directory and one unoptimised profile, so that other people's crates are built only once.
export CARGO_TARGET_DIR=$checkout/target/packages
export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

check_command() {
    "$1/bin/tickwire" bench
    "$1/bin/tickwire" completions bash | grep --count -e --via
}

echo "== Packaging"
git clone --quiet "$checkout" "$work/source"
cd "$work/source"
rm -rf "$CARGO_TARGET_DIR/package"
cargo package --workspace

echo "== Installing from the packages"
mkdir "$work/crates"
cd "$work/crates"
echo '[patch.crates-io]' >"$work/patch.toml"
for crate in "$CARGO_TARGET_DIR"/package/*.crate; do
    tar --extract --touch --file "$crate"
    name=$(basename "$crate" .crate)
    echo "${name%-*} = { path = '$PWD/$name' }" >>"$work/patch.toml"
done
cargo install --debug --config "$work/patch.toml" --root "$work/from-packages" --path tickwire-cli-*
check_command "$work/from-packages"

echo "== Building the README's example in a fresh project"
cargo new --quiet --vcs none "$work/fresh"
cd "$work/fresh"
echo 'tickwire = "*"' >>Cargo.toml
# shellcheck disable=SC2016 # The backticks are Markdown's.
sed --quiet '/^```rust/,/^```$/{/^```$/q;/^```/!p}' "$work/source/README.md" >src/main.rs
cargo run --config "$work/patch.toml" | grep --fixed-strings 1.0842

echo "== Installing from a git URL"
cargo install --debug --root "$work/from-git" --git "file://$work/source" tickwire-cli
check_command "$work/from-git"
echo "== All is well"
