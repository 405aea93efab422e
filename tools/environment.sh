# shellcheck shell=bash
# Sourced by the scripts of this repository: enters the build environment, making it first if need
# be. It is written for bash 3.2, which macOS has.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/weft

say() { printf '%s\n' "$*" >&2; }
die() { say "weft: $*"; exit 1; }
has() { command -v "$1" >/dev/null; }
digest() { if has sha256sum; then sha256sum; else shasum -a 256; fi | cut -c1-32; }

case $(uname -sm) in
  "Linux x86_64") platform=linux-64 ;;
  "Linux aarch64") platform=linux-aarch64 ;;
  "Darwin arm64") platform=osx-arm64 ;;
  *) die "there is no ready environment for $(uname -sm); docs/building.md tells how to use CMake" ;;
esac

# locked FILE COMMAND...: one process at a time, where the system has flock.
locked() {
  mkdir -p "$(dirname "$1")"
  (
    if has flock; then flock 9; fi
    "${@:2}" 9>&-
  ) 9>"$1"
}

# Prints the name of a program that installs conda packages.
installer() {
  local name own=$cache/micromamba
  local url=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.2-0
  for name in micromamba mamba conda "$own"; do
    if has "$name"; then echo "$name" && return; fi
  done
  say "Downloading micromamba from $url"
  curl --fail --location --silent --show-error --output "$own.$$" "$url/micromamba-$platform" ||
    die "cannot download micromamba; put micromamba, mamba or conda on PATH"
  chmod +x "$own.$$" && mv "$own.$$" "$own" && echo "$own"
}

# packages FILE [GROUP]: the dependencies of an environment file on this platform, or those under
# "# Group: GROUP". conda itself does not read selectors.
packages() {
  sed -n -e '1,/^dependencies:/d' -e "s/^  - sel(${platform%%-*}): /  - /" -e '/sel(/d' -e p "$1" |
    awk -v wanted="${2:-}" '$2 == "Group:" { group = $3 } $1 == "-" && (!wanted || group == wanted) { print $2 }'
}

# install_packages create|install FOLDER FILE [GROUP]: leaves a marker in FOLDER when it is done. A
# file for another system names that in a line "# Platform: NAME".
install_packages() {
  local marker=$2/.complete${4:+-$4} program foreign
  [ ! -e "$marker" ] || return 0
  program=$(installer) || exit
  foreign=$(sed -n 's/^# Platform: //p' "$3")
  say "Installing the ${4:+$4 }packages of ${3#"$root"/} into $2. This happens once."
  [ "$1" = install ] || rm -rf "$2"
  packages "$3" "${4:-}" | CONDA_SUBDIR=${foreign:-$platform} \
    xargs "$program" "$1" --yes --quiet --prefix "$2" --override-channels -c conda-forge >&2 ||
    die "$program could not install the packages; check the network and the free disk space"
  touch "$marker"
}

# environment FILE [GROUP]: prints the folder of that environment, which is named after its packages.
environment() {
  local folder
  folder=$cache/environments/$(packages "$1" | digest | cut -c1-12)
  [ -e "$folder/.complete${2:+-$2}" ] || locked "$folder.lock" install_packages create "$folder" "$@" || exit
  echo "$folder"
}

# has_group GROUP: an environment that WEFT_ENV names is taken to have them all.
has_group() { [ -n "${WEFT_ENV:-}" ] || [ -e "$prefix/.complete-$1" ]; }

# needs GROUP...: adds these groups of environment.yml to the build environment.
needs() {
  local group
  for group in "$@"; do
    has_group "$group" ||
      locked "$prefix.lock" install_packages install "$prefix" "$root/environment.yml" "$group" || exit
  done
  offer_software_gpu
}

# The software GPU is added to the machine's own, and hides none.
offer_software_gpu() {
  [ -z "$lavapipe" ] && has_group tests || return 0
  lavapipe=$(echo "$prefix"/share/vulkan/icd.d/lvp_icd.*.json)
  export VK_ADD_DRIVER_FILES=${VK_ADD_DRIVER_FILES:+$VK_ADD_DRIVER_FILES:}$lavapipe
  export VK_ADD_LAYER_PATH=${VK_ADD_LAYER_PATH:+$VK_ADD_LAYER_PATH:}$prefix/share/vulkan/explicit_layer.d
}

# python_tool PROGRAM ARGS...: runs a program of the Python environment.
python_tool() {
  local folder
  folder=${WEFT_PYTHON_ENV:-$(environment "$root/tests/environment.yml")} || exit
  PATH=$folder/bin:$PATH "$@"
}

# packaging_tool PROGRAM ARGS...: runs PowerShell, or a linter of the recipe or the workflow.
packaging_tool() {
  local folder
  folder=$(environment "$root/tools/packaging.yml") || return
  PATH=$folder/bin:$PATH DOTNET_ROOT=$folder/lib/dotnet POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off "$@"
}

# configure PRESET: does so if it never happened, if it happened with another compiler, or if a group
# of packages has come since.
configure() {
  local folder=$root/build/$1 CXX=$CXX CXXFLAGS=${CXXFLAGS:-} LDFLAGS=$LDFLAGS parts=() fresh=--fresh
  case $platform/$1 in
    linux-*/quick | linux-*/sanitize)
      needs clang
      export CXX=$prefix/bin/clang++-22
      # conda's GCC searches the environment's headers by itself, and Clang must be told.
      export CXXFLAGS="--gcc-toolchain=$prefix -isystem $prefix/include -pthread $CXXFLAGS"
      export LDFLAGS="$LDFLAGS -L$prefix/lib -Wl,-rpath,$prefix/lib" ;;
  esac
  if [ "$1" = release ]; then
    parts=("-DWEFT_MPI=$(has_group mpi && echo AUTO || echo OFF)")
    parts+=("-DWEFT_BUILD_TESTS=$(has_group tests && echo AUTO || echo OFF)")
  fi
  if [ -e "$folder/build.ninja" ] && grep -qsF "=$CXX" "$folder/CMakeCache.txt"; then
    [ "$1" = release ] || return 0
    [ "$prefix/.complete-mpi" -nt "$folder/build.ninja" ] ||
      [ "$prefix/.complete-tests" -nt "$folder/build.ninja" ] || return 0
    fresh=
  fi
  (cd "$root" && cmake $fresh --preset "$1" --log-level=WARNING ${parts[@]+"${parts[@]}"}) >&2
}

build_unlocked() {
  configure "$1" || return
  case $(ninja -C "$root/build/$1" -n "${@:2}") in
    *"no work to do"*) ;;
    *) cmake --build "$root/build/$1" --target "${@:2}" >&2 ;;
  esac
}

# build PRESET TARGET...: silent if all is current.
build() { locked "$root/build/$1.lock" build_unlocked "$@"; }

prefix=${WEFT_ENV:-$(environment "$root/environment.yml" build)} || exit
[ -x "$prefix/bin/cmake" ] || die "$prefix is not a build environment; correct or unset WEFT_ENV"

export CONDA_PREFIX=$prefix PATH=$prefix/bin:$PATH
export CMAKE_PREFIX_PATH=$prefix
case $platform in
  linux-*) export CXX=$prefix/bin/g++ LDFLAGS=-fuse-ld=mold ;;
  osx-*) export CXX=$prefix/bin/clang++ LDFLAGS=-Wl,-rpath,$prefix/lib ;;
esac

# Every checkout shares one compiler cache.
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}
export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_ctime,include_file_mtime

lavapipe=
offer_software_gpu
