# shellcheck shell=bash

note() {
  printf '==> %s\n' "$*" >&2
}

fail() {
  printf 'run: error: %s\n' "$1" >&2
  exit "${2:-1}"
}
