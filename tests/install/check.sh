#!/usr/bin/env bash
# tests/install/check.sh: takes Weft in each way that users do. It installs a clone, unpacks a bundle,
# and builds a program with find_package and with FetchContent.
set -euo pipefail
# shellcheck source=tools/environment.sh
. "$(dirname "$0")/../../tools/environment.sh"
build=$root/build/release
work=$(cd "$(mktemp -d)" && pwd -P)
trap 'rm -rf "$work"' EXIT
cd "$work"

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

# out_of_reach COMMAND...: as on a machine where the build environment and the checkout are gone.
out_of_reach() {
  # shellcheck disable=SC2016
  unshare --map-root-user --mount sh -ec \
    'for folder in "$1" "$2"; do mount -t tmpfs gone "$folder"; done; shift 2; exec "$@"' - \
    "$prefix" "$root" env -i PATH=/usr/bin:/bin "$@"
}

# expect_sample COMMAND...: the sample prints the mean of the SiLU of 1, 0, 2.5 and -1.
expect_sample() {
  quietly "$@"
  grep -q '^0\.69311' log || die "the sample printed $(cat log)"
}

check_installed_clone() {
  local installed="$work/un café"
  git clone --quiet "file://$work/weft.git" clone
  quietly clone/run --exec cmake -S clone --preset release -DWEFT_SITE="$work/site" -DWEFT_BUILD_TESTS=OFF
  quietly clone/run --exec cmake --build clone/build/release --target weft_cli
  quietly cmake --install clone/build/release --prefix "$work/first"
  rm -rf clone
  mv first "$installed"
  if grep -rE "[\"; ]/[[:alnum:]]" "$installed/lib/cmake" >&2; then die "the package holds an absolute path"; fi
  out_of_reach ./main_job.sh "$installed"
  echo "A clone installs, and the program then trains, generates, reads tables and serves the site."

  # With the system's own CMake and compiler, which may be older than those that built Weft.
  quietly out_of_reach cmake -S app -B found -DCMAKE_PREFIX_PATH="$installed"
  quietly out_of_reach cmake --build found
  expect_sample out_of_reach found/app
  expect_sample out_of_reach found/app_of_shared
  echo "The sample runs with find_package and that prefix alone, linked statically and not."
  VK_DRIVER_FILES=$lavapipe quietly found/host
  echo "A WebGPU program builds against it too, and shares its device."
  needs clang
  python_tool python -B "$root/tests/install/check_exports.py" "$installed/lib/libweft.so"
}

check_bundle() {
  quietly "$root/tools/bundle" --fast --site="$work/site" "$work/weft.tar.xz"
  mkdir "ein Bündel"
  tar -C "ein Bündel" -xf weft.tar.xz
  out_of_reach ./main_job.sh "$work/ein Bündel/weft"
  echo "The bundle trains, generates, reads tables and serves the site."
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
  configure fetching "${lacking[@]}"
  [ "$(grep -c '^Weft: leaving out' log)" -ge 3 ] || die "CMake did not say what it left out"

  # The build lies in the fetched source as BUILD lies in the checkout. The relative paths are then
  # the same, and so are the flags, given glslang's one definition. So ccache has nearly every object.
  local definition
  definition=$(sed -n '/-DGLSLANG/{s/.*-D\(GLSLANG[^ ]*\).*/\1/p;q;}' "$build/build.ninja")
  local source=$work/fetching/_deps/weft-src
  local folder=$source/build/fetched
  configure "$folder" "${lacking[@]}" -DFETCHCONTENT_SOURCE_DIR_WEFT="$source" -DDEFINITIONS="$definition"
  CCACHE_BASEDIR=$source quietly cmake --build "$folder"
  expect_sample "$folder/app"

  { ninja -C "$folder" -t deps && ninja -C "$folder" -t commands app; } >used
  grep -q 'hwy/highway\.h' used || die "ninja did not list the headers that were read"
  if grep -E 'wgpu\.h|vulkan_core\.h|glslang/|openssl/|lib(wgpu|vulkan|glslang|ssl|crypto)' used >&2; then
    die "a build for the CPU alone used the files above"
  fi
  echo "The sample runs with FetchContent, without wgpu, Vulkan or OpenSSL."
}

mkdir app
cp "$root/tests/install/CMakeLists.txt" "$root"/examples/{gradient,guest}.cpp app
cp "$root/tests/install/main_job.sh" .
# The page alone stands in for the site, whose WebAssembly `./check browser` tests.
mkdir site
cp "$root/apps/web/site/index.html" site
snapshot
check_installed_clone
check_bundle
check_fetch_content
