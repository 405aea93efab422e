# shellcheck shell=bash
# Sourced by the checks that take something from Debian 12's archive without installing it.

# private_apt ARGS...: apt-get with lists of its own in the current folder. They add the backports
# and the sources of the machine's own mirror.
private_apt() {
  local mirror options=(-qq -oDir::Etc::SourceList="$PWD/sources.list" -oDir::Etc::SourceParts=-
    -oDir::State::Lists="$PWD/lists" -oDir::Cache="$PWD" -oAPT::Sandbox::User="$(id -un)")
  if [ ! -d lists ]; then
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Release: bookworm' | sed -n 1p)
    [ -n "$mirror" ] || die "this needs Debian 12's package lists; run apt-get update"
    mkdir -p lists/partial
    printf "%s $mirror %s main\n" deb bookworm deb-src bookworm deb bookworm-backports \
      deb-src bookworm-backports >sources.list
    apt-get "${options[@]}" update
  fi
  apt-get "${options[@]}" "$@"
}
