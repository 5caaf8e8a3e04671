# shellcheck shell=bash
# Packages, and the boards that get them.

# run_package PRESET [RELEASE]: leaves the package in the preset's folder.
run_package() {
  local preset=$1 release=${2:-$(own_release)} folder
  folder=$(folder_of "$preset")
  if [[ $release != "$(own_release)" ]]; then
    run_on "$release" package "${preset/release/$(dpkg --print-architecture)}"
    mkdir -p "$folder"
    cp --preserve=timestamps "build-$release/$folder"/starling_*.deb "$folder"
    note "The package for $release is in $PWD/$folder"
    return
  fi
  # The program writes its own man page, under the emulator if need be.
  prepare "$preset" "${PACKAGE[@]}"
  [[ ! -v TRIPLETS[$preset] ]] || install_packages qemu-user
  build "$preset" program -DSTARLING_NATIVE=OFF "$WITH_PYTHON"
  (
    cd "$folder" || exit
    [[ ! -v TRIPLETS[$preset] ]] || export DEB_HOST_ARCH=$preset
    # With fixed dates, the same source gives the same bytes, and the playbook has nothing to do.
    SOURCE_DATE_EPOCH=$(stat --format=%Y "$OLDPWD/CMakeLists.txt") cpack
  )
}

# run_deploy INVENTORY OPTION...
run_deploy() {
  (($#)) || fail "deploy needs an inventory; see docs/guides/cluster.md" 2
  (cd "$CALLERS_FOLDER" && [[ -e $1 || $1 == *,* ]]) ||
    fail "'$1' is not a file; give the inventory first, as in: ./run deploy boards.yml" 2
  install_packages "${DEPLOY[@]}"
  local checkout=$PWD options=() option needs architecture release
  # Asking what the boards are takes no sudo, so its password is asked for only once.
  for option; do [[ $option == -K || $option == --ask-become-pass ]] || options+=("$option"); done
  needs=$(mktemp)
  # shellcheck disable=SC2064
  trap "rm -f '$needs'" EXIT
  cd "$CALLERS_FOLDER" || return
  ansible-playbook "$checkout/deploy/needs.yml" --inventory "${options[@]}" -e "starling_needs=$needs"
  # Ansible only warns of an inventory that it cannot read, and succeeds on no boards.
  read -r architecture release <"$needs" ||
    fail "$1 lists no board; compare it with deploy/inventory.example.yml, and indent with spaces" 2
  [[ $architecture == given ]] || "$checkout/run" package "$architecture" "$release"
  ansible-playbook "$checkout/deploy/site.yml" --inventory "$@"
}

run_cluster() {
  install_packages "${CLUSTER[@]}"
  local own_options=" $* "
  [[ ${own_options%% -- *} =~ \ --(bare|architecture|release|program|help|clear-cache) ]] || run_build release
  export PYTHONPATH=$PWD
  cd "$CALLERS_FOLDER" || return
  exec "$PYTHON" -Pm deploy.vcluster "$@"
}
