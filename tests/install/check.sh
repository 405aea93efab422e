#!/usr/bin/env bash
# tests/install/check.sh BUILD: builds and runs examples/gradient.cpp outside the checkout, as users
# would: once against an installation of the finished build BUILD, and once with FetchContent.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd -P)
build=$(cd "${1:?name a finished build folder, such as build/release}" && pwd -P)
work=$(cd "$(mktemp -d)" && pwd -P)
trap 'rm -rf "$work"' EXIT
cd "$work"

die() { echo "install check: $*" >&2; exit 1; }

# quietly COMMAND...: its output goes to $work/log, and is shown only if it fails.
quietly() { "$@" >"$work/log" 2>&1 || { cat "$work/log" >&2; die "this failed: $*"; }; }

# configure FOLDER ARGS...: the user's project, with the compiler and the flags of BUILD.
configure() {
  local setting settings=()
  while read -r setting; do settings+=("-D$setting"); done < <(
    grep -E '^CMAKE_(BUILD_TYPE|COMPILE_WARNING_AS_ERROR|CXX_(COMPILER|COMPILER_LAUNCHER|FLAGS|FLAGS_RELEASE)):' \
      "$build/CMakeCache.txt")
  quietly cmake -S app -B "$1" -G Ninja "${settings[@]}" "${@:2}"
}

# The sample prints the mean of the SiLU of 1, 0, 2.5 and -1.
build_and_run() {
  quietly cmake --build "$1"
  quietly "$1/app"
  grep -q '^0\.69311' log || die "the sample printed $(cat log)"
}

check_find_package() {
  quietly cmake --install "$build" --prefix "$work/first"
  mv first moved
  if grep -rE "[\"; ]/[[:alnum:]]" moved/lib*/cmake >&2; then die "the package holds an absolute path"; fi
  [ ! -e moved/bin/weft ] || quietly moved/bin/weft --version
  configure found -Dweft_ROOT="$work/moved"
  build_and_run found
  echo "The sample runs with find_package, from a prefix that was moved."
}

# Commits the checkout as it is now to a repository of its own.
snapshot() {
  local git=(git --git-dir="$work/weft.git" --work-tree="$root")
  git init --quiet --bare --initial-branch=main weft.git
  "${git[@]}" add --all -- :/
  "${git[@]}" -c user.name=check -c user.email=check@example.com -c commit.gpgsign=false \
    commit --quiet --no-verify --message Snapshot
}

# The optional libraries are made to look absent, and no option is set.
check_fetch_content() {
  local lacking=(-DWEFT_URL="file://$work/weft.git" -DWEFT_WGPU_NATIVE_LIBRARY=OFF
    -DCMAKE_DISABLE_FIND_PACKAGE_glslang=ON -DCMAKE_DISABLE_FIND_PACKAGE_OpenSSL=ON)
  snapshot
  configure fetching "${lacking[@]}"
  [ "$(grep -c '^Weft: leaving out' log)" -ge 3 ] || die "CMake did not say what it left out"

  # The build lies in the fetched source as BUILD lies in the checkout. The relative paths are then
  # the same, and so are the flags, given glslang's one definition. So ccache has nearly every object.
  local definition
  definition=$(sed -n '/-DGLSLANG/{s/.*-D\(GLSLANG[^ ]*\).*/\1/p;q;}' "$build/build.ninja")
  local source=$work/fetching/_deps/weft-src
  local folder=$source/build/fetched
  configure "$folder" "${lacking[@]}" -DFETCHCONTENT_SOURCE_DIR_WEFT="$source" -DDEFINITIONS="$definition"
  CCACHE_BASEDIR=$source build_and_run "$folder"

  { ninja -C "$folder" -t deps && ninja -C "$folder" -t commands app; } >used
  grep -q 'hwy/highway\.h' used || die "ninja did not list the headers that were read"
  if grep -E 'wgpu\.h|vulkan_core\.h|glslang/|openssl/|lib(wgpu|vulkan|glslang|ssl|crypto)' used >&2; then
    die "a build for the CPU alone used the files above"
  fi
  echo "The sample runs with FetchContent, without wgpu, Vulkan or OpenSSL."
}

mkdir app
cp "$root/tests/install/CMakeLists.txt" "$root/examples/gradient.cpp" app
check_find_package
check_fetch_content
