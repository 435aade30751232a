# shellcheck shell=bash
# Installs what is missing, and nothing when nothing is. Messages go to standard error, which
# leaves standard output to results.

venv=$root/.venv
if ! command -v nvcc >/dev/null; then PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin; fi
PATH=$PATH:$venv/bin

say() { echo "run: $*" >&2; }
fail() {
  say "${*:2}"
  exit "$1"
}
has() { command -v "$1" >/dev/null; }
has_toolkit() { has nvcc; }
has_gpu() { compgen -G '/dev/nvidia*' >/dev/null || [[ -e /dev/dxg ]]; }

# Fails quietly where there is no apt or no way to be root.
apt_install() {
  local as_root=()
  has apt-get || return 1
  if ((EUID != 0)); then
    has sudo && sudo -n true 2>/dev/null || return 1
    as_root=(sudo)
  fi
  say "installing with apt: $*"
  "${as_root[@]}" apt-get update -qq >&2 &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# Each program's package has the program's name.
ensure_programs() {
  local program missing=()
  for program; do has "$program" || missing+=("$program"); done
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}" || fail 1 "please install: ${missing[*]}"
}

ensure_chromium() {
  has chromium && return
  # Ubuntu's package of that name only installs a snap.
  grep -qs '^ID=debian' /etc/os-release && apt_install chromium && return
  say "There is no chromium, so the report's browser test is skipped."
}

# `ready` holds the checkout's path, so that a moved or copied one is set up again. What was installed
# stays.
ensure_venv() {
  [[ -e $venv/ready && $(<"$venv/ready") == "$root" ]] && return
  ensure_programs python3
  python3 -c 'import tomllib' 2>/dev/null || fail 1 "this needs Python 3.11 or later as python3"
  say "creating the Python environment $venv"
  python3 -c 'import ensurepip' 2>/dev/null || apt_install python3-venv || true
  python3 -m venv --without-pip "$venv"
  # The package itself, then the installed ones: a machine that has them needs no network.
  local site
  site=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
  {
    # Relative, so that it holds even before this has run again.
    realpath --relative-to="$site" "$root/plots"
    python3 -c 'import sys; print(*(path for path in sys.path if path.endswith("-packages")), sep="\n")'
  } >"$site/streamlap.pth"
  cat >"$venv/bin/streamlap" <<'END'
#!/bin/sh
exec "$(dirname "$(readlink -f "$0")")/python" -m streamlap "$@"
END
  chmod +x "$venv/bin/streamlap"
  echo "$root" >"$venv/ready"
}

pip_install() {
  say "installing with pip: $*"
  "$venv/bin/python" -m pip --version >/dev/null 2>&1 || "$venv/bin/python" -m ensurepip >&2
  "$venv/bin/python" -m pip install --quiet --no-compile "$@" >&2
}

# Takes an extra of plots/pyproject.toml, if one is needed too.
ensure_python() {
  local missing
  ensure_venv
  missing=$("$venv/bin/python" "$root/scripts/missing_requirements.py" "$@")
  # shellcheck disable=SC2086 # a requirement a word
  [[ -z $missing ]] || pip_install $missing
}

ensure_cmake() {
  local least=3.25
  has cmake && [[ $(command -v cmake) != "$venv"/* ]] &&
    printf '%s\n' $least "$(cmake --version | awk 'NR == 1 {print $3}')" | sort -CV && return
  ensure_venv
  [[ -x $venv/bin/cmake ]] || pip_install "cmake>=$least"
  # Not pip's scripts, which name the place where they were installed.
  PATH=$("$venv/bin/python" -c 'import cmake; print(cmake.CMAKE_BIN_DIR)'):$PATH
}

ensure_libraries() {
  local pair missing=()
  for pair in benchmark/benchmark.h:libbenchmark-dev fmt/format.h:libfmt-dev CLI/CLI.hpp:libcli11-dev \
    nlohmann/json.hpp:nlohmann-json3-dev gtest/gtest.h:libgtest-dev gmock/gmock.h:libgmock-dev; do
    echo "#if !__has_include(<${pair%:*}>)"$'\n#error\n#endif' | g++ -E -x c++ - &>/dev/null || missing+=("${pair#*:}")
  done
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}" || say "CMake will download what it lacks of: ${missing[*]}"
}

# Reads a build's output. A terminal gets one line that changes, and a log a line for each tenth.
show_progress() {
  local line tenths=-1
  while IFS= read -r line; do
    [[ $line =~ ^\[\ *([0-9]+)%\]\ Building.*/([^/]+)\.o$ ]] || continue
    if [[ -t 2 ]]; then
      printf '\r\033[Krun: %3d%% %s' "${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}" >&2
    elif ((BASH_REMATCH[1] / 10 != tenths)); then
      tenths=$((BASH_REMATCH[1] / 10))
      say "${BASH_REMATCH[1]}% ${BASH_REMATCH[2]}"
    fi
  done
  if [[ -t 2 ]]; then printf '\r\033[K' >&2; fi
}

ensure_build_tools() {
  ensure_programs g++ make git
  ensure_cmake
}

# A build that came along with a moved or copied checkout would compile the original's sources.
drop_foreign_build() {
  local cache=$build/CMakeCache.txt
  if [[ -e $cache && ! $(sed -n 's/^CMAKE_HOME_DIRECTORY:INTERNAL=//p' "$cache") -ef $root ]]; then
    say "$build was made for another checkout, so it is made anew"
    rm -rf "$build"
  fi
}

# The last part of $build names the preset.
configure_build() {
  local cuda=OFF cache=$build/CMakeCache.txt
  has_toolkit && cuda=ON
  ensure_build_tools
  drop_foreign_build
  if ! grep -qs "^STREAMLAP_CUDA:BOOL=$cuda" "$cache" || [[ ! -e $build/compile_commands.json ]]; then
    ensure_libraries
    (cd "$root" && cmake --preset "${build##*/}" --log-level=WARNING -DSTREAMLAP_CUDA=$cuda) >&2
  fi
}

ensure_module_tools() {
  ensure_python module
  [[ -e $("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
    apt_install python3-dev || fail 1 "please install Python's headers (python3-dev)"
}

# Adds streamlap_cuda to the build, where it shares the library's objects with the programs.
ensure_module() {
  # Python cannot load what the address sanitizer has compiled.
  has_toolkit && [[ $build != */asan ]] || return 0
  ensure_module_tools
  configure_build
  grep -qs '^STREAMLAP_PYTHON:BOOL=ON' "$build/CMakeCache.txt" ||
    cmake "$build" --log-level=WARNING -DSTREAMLAP_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" >&2
}

build_targets() {
  configure_build
  say "building $* in $build"
  cmake --build "$build" --parallel "$(nproc)" --target "$@" 2>&1 | tee "$build/build.log" | show_progress ||
    { tail -n 60 "$build/build.log" >&2 && fail 1 "the build failed; the whole log is $build/build.log"; }
}
