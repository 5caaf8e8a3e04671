# shellcheck shell=bash
# Format, static analysis and types. Each check takes the files of its own language. The verdicts of
# clang-format and clang-tidy differ a little between versions; CI has 14 and 16.

project_files() {
  find . -type d \( -path './build' -o -path './build-*' -o -name __pycache__ \
    -o \( -name '.?*' ! -name .ci \) \) -prune -o -type f -printf '%P\n' | sort
}

check_cpp_format() {
  clang-format --dry-run --Werror "$@"
}

# Prints the unit that each file is compiled in: that of its folder, or the file itself.
units_of() {
  local file units
  mapfile -t units < <(grep -o '/[^"]*/Unity/[^"]*\.cxx"$' build-lint/compile_commands.json | tr -d '"')
  for file; do
    grep -lF "\"$PWD/$file\"" "${units[@]}" || echo "$file"
  done
}

# The oldest on offer that can read libstdc++'s ranges.
choose_clang_tidy() {
  apt-cache pkgnames clang-tidy- | sort -V | awk -F- '$3 >= 16 && !found++'
}

# It is given GCC's omp.h, less an attribute that it lacks, and no OpenMP, with which it refuses
# lambdas that capture a structured binding.
check_cpp() {
  local tidy
  tidy=$(choose_clang_tidy)
  prepare lint "${TEST_LIBRARIES[@]}" "${BENCH_LIBRARIES[@]}" "${BINDINGS[@]}" "${tidy:=clang-tidy}"
  configure lint everything || return
  cmake --build build-lint --target starling_embedded >/dev/null || return
  local flags=(-w -fno-caret-diagnostics -fno-openmp '-D__malloc__(...)=')
  flags+=("-idirafter$(g++ -print-file-name=include)")
  units_of "$@" | sort -u | xargs -d '\n' -n 1 -P "$(job_count)" \
    "$tidy" -p build-lint --quiet "${flags[@]/#/--extra-arg=}"
}

check_shell() {
  shellcheck --external-sources "$@"
}

check_python() {
  "$PYTHON" -m flake8 "$@"
}

check_python_types() {
  "$PYTHON" -m mypy --strict "$@"
}

check_playbooks() {
  local playbooks
  mapfile -t playbooks < <(grep -lE '^(- |  )(hosts|(ansible\.builtin\.)?import_playbook):' "$@")
  ((${#playbooks[@]})) || return 0
  install_packages ansible-lint
  ansible-lint --offline "${playbooks[@]}"
}

# check FUNCTION PATTERN [EXCLUDED]: runs the check on run_lint's files that match, if there are any.
check() {
  local matching
  mapfile -t matching < <(printf '%s\n' "${files[@]}" | grep -E "$2" | grep -vE "${3:-^$}")
  ((${#matching[@]})) || return 0
  note "$1: ${#matching[@]} files"
  "$1" "${matching[@]}" || failed+=("$1")
}

# run_lint [FILE...]: the files are named from the top of the checkout.
run_lint() {
  local files=("${@#"$PWD"/}") failed=() file
  for file in "${files[@]}"; do
    [[ -f $file ]] || fail "$file is not a file in $PWD" 2
  done
  (($#)) || mapfile -t files < <(project_files)
  install_packages "${LINT[@]}"
  check check_cpp_format '\.[ch](pp)?$'
  check check_shell '(^|/)run$|\.sh(\.in)?$'
  check check_python '\.py$'
  check check_python_types '\.pyi?$' '^tests/'
  check check_playbooks '^deploy/.*\.ya?ml$'
  check check_cpp '\.cpp$'
  ((${#failed[@]} == 0)) || fail "lint failed in: ${failed[*]}"
}
