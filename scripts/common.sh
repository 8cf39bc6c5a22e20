# shellcheck shell=bash
# Shared by the shell scripts. Sourcing it sets $root to the checkout.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the comment that opens the calling script.
print_help() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
}

reject_argument() {
  echo "${0##*/}: unknown argument \"$1\"" >&2
  print_help >&2
  exit 2
}

has_apt() {
  command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# configure <preset> [<CMake option>...]
configure() {
  cmake -S "$root" --log-level=WARNING --preset "$@"
}

# Compilers and clang-tidy allocate much, and in small pieces. These settings give glibc's malloc
# huge pages, taken in large steps, and longer free lists. Other C libraries ignore them.
with_faster_malloc() {
  local settings=glibc.malloc.hugetlb=1:glibc.malloc.top_pad=67108864:glibc.malloc.tcache_count=1000
  GLIBC_TUNABLES=$settings${GLIBC_TUNABLES:+:$GLIBC_TUNABLES} "$@"
}

# build <preset> <target>...
# Ninja's default of two more jobs than processors gains nothing here, and costs memory.
build() {
  with_faster_malloc cmake --build "$root/build/$1" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${@:2}"
}

# GCC 12's sanitizers can crash at start on kernels that randomise addresses widely.
with_fixed_addresses() {
  if setarch --addr-no-randomize true 2>/dev/null; then
    setarch --addr-no-randomize "$@"
  else
    "$@"
  fi
}

# Python is not built with the sanitizer, so the runtime must be preloaded, and with it libstdc++,
# whose exception functions it intercepts. Python leaks by design; ctest checks for leaks.
# A report ends the process, so pytest must not hold back what is written to its stderr.
sanitized() {
  local compiler=${CXX:-c++} preload
  preload="$("$compiler" -print-file-name=libasan.so) $("$compiler" -print-file-name=libstdc++.so)"
  with_fixed_addresses env LD_PRELOAD="$preload" ASAN_OPTIONS="detect_leaks=0:${ASAN_OPTIONS:-}" \
    UBSAN_OPTIONS=print_stacktrace=1 \
    TENON_BUILD_DIR="$root/build/sanitize" PYTHONPATH="$root/build/sanitize/python" \
    "$@"
}

# run_with_peers <name> <module> <argument>...
# Builds Tenon with its Python module, unless TENON_BUILD_DIR names a build, and runs <module> in
# an environment that holds requirements/<name>.txt. Standard output is kept for the module.
run_with_peers() {
  local environment=$root/build/$1-venv
  {
    if [[ -z ${TENON_BUILD_DIR:-} ]]; then
      TENON_BUILD_DIR=$root/build/release
      "$root/scripts/bootstrap"
      configure release -DTENON_BUILD_PYTHON=ON
      build release {bindings,cli}/all plugins/{cpu,openvino}/all
    fi
    sync_environment "$environment" build "$1"
    # As pip does for the peers. A build that is read-only still runs.
    "$environment/bin/python" -m compileall -q "$TENON_BUILD_DIR/python" || true
  } >&2
  PYTHONPATH=$root:$TENON_BUILD_DIR/python exec "$environment/bin/python" -m "${@:2}"
}

# Prints the Python that environments are made from. With apt it is the system's, because the
# python3-venv and python3-dev packages serve that one alone.
base_python() {
  if [[ -n ${PYTHON:-} ]]; then
    echo "$PYTHON"
  elif has_apt; then
    echo /usr/bin/python3
  else
    echo python3
  fi
}

# sync_environment <folder> <name>...
# Makes <folder> a virtual environment that holds requirements/<name>.txt for each name. It keeps
# a copy of each list that it has installed, so pip runs only when a list changes.
sync_environment() {
  local folder=$1 python name lists=()
  shift
  if [[ ! -e $folder/bin/pip || ! -x $folder/bin/python ]]; then
    python=$(base_python)
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
      fail "expected Python 3.11 or newer at $python; set PYTHON to name another"
    echo "Creating the Python environment $folder"
    "$python" -m venv "$folder"
    rm -f "$folder"/installed-*.txt
  fi

  local changed=false
  for name in "$@"; do
    lists+=("--requirement=$root/requirements/$name.txt")
    cmp -s "$root/requirements/$name.txt" "$folder/installed-$name.txt" || changed=true
  done
  $changed || return 0

  echo "Installing into $folder: $(cd "$root/requirements" && grep -h '^[^#]' "${@/%/.txt}" | xargs)"
  "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "${lists[@]}"
  for name in "$@"; do
    cp "$root/requirements/$name.txt" "$folder/installed-$name.txt"
  done
}
