# shellcheck shell=bash
# `./run compilers`: checks the code with compilers and libraries other than this machine's. Needs
# setup.sh.

all_compilers=(gcc-12 gcc-13 gcc-16 clang-14 clang-22 aarch64)
# These two check only the public headers. CI builds all the rest with gcc-12.
for_headers=(gcc-12 clang-14)
libraries="cli11 nlohmann_json gtest gmock"
declare -A conda_packages=(
  # Ubuntu 24.04's compiler and libraries, with the oldest toolkit that the README promises.
  [gcc-13]="gxx_impl_linux-64=13.3 benchmark=1.8 fmt=9.1 $libraries cuda-version=12.8
            cuda-nvcc-impl cuda-cudart-dev cuda-cupti-dev cuda-nvtx-dev"
  [gcc-16]="gxx_impl_linux-64=16 benchmark=1.9 fmt=12 $libraries"
)

# `ready` lists the place and the packages, so that a change of either installs them again.
ensure_conda_packages() {
  local prefix=$1
  [[ -e $prefix/ready && $(<"$prefix/ready") == "$*" ]] && return
  has micromamba || fail 1 "please install micromamba, which fetches: ${*:2}"
  say "installing with micromamba: ${*:2}"
  rm -rf "$prefix" "$build" "$build-without-cuda"
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@" >&2
  echo "$*" >"$prefix/ready"
}

# Takes a name, and flags for CMake.
configure_for() {
  local name=$1 prefix=$root/build/compilers/$1-packages cxx=${1/gcc/g++} flags=()
  if [[ -v conda_packages[$name] ]]; then
    # shellcheck disable=SC2086 # a package a word
    ensure_conda_packages "$prefix" ${conda_packages[$name]}
    cxx=$prefix/bin/x86_64-conda-linux-gnu-g++
    # It has its own system headers, and Debian's Python.h needs one of this machine's.
    flags=(-DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_FLAGS="-idirafter /usr/include")
  else
    ensure_programs "$cxx"
    cxx=${cxx/clang/clang++}
  fi
  if [[ -x $prefix/bin/nvcc ]]; then
    flags+=(-DCMAKE_CUDA_COMPILER="$prefix/bin/nvcc" -DCMAKE_CUDA_HOST_COMPILER="$cxx")
    # The one with the newest instructions. `./run lint` has all the others.
    flags+=(-DCMAKE_CUDA_ARCHITECTURES=90-real)
    # These two are too large to fetch for two examples, and CMake would take the other toolkit's.
    flags+=(-DCUDA_cufft_LIBRARY=OFF -DCUDA_cublas_LIBRARY=OFF)
  fi
  drop_foreign_build
  cmake -S "$root" -B "$build" --preset quick --log-level=WARNING -DCMAKE_CXX_COMPILER="$cxx" \
    --no-warn-unused-cli "${flags[@]}" "${@:2}" >/dev/null
}

# `versus` reads what a Google Benchmark program prints, which differs between versions.
test_versus_with() {
  local build=$root/build/compilers/$1-without-cuda
  ensure_python test
  configure_for "$1" -DSTREAMLAP_CUDA=OFF
  cmake --build "$build" --parallel "$(nproc)" --target cpu-bench fake-bench >/dev/null
  (cd "$root" && STREAMLAP_BUILD_DIR=$build "$venv/bin/python" -m pytest --quiet \
    tests/python/test_versus.py tests/python/test_versus_turns.py tests/cli/test_harness.py)
}

check_with() {
  local name=$1 build=$root/build/compilers/$1 checked=("${@:2}")
  if ((${#checked[@]} == 0)); then
    checked=("$root")
    [[ " ${for_headers[*]} " != *" $name "* ]] || checked=("$root/include" "$root/tests/released")
  fi
  say "checking with $name"
  configure_for "$name" -DSTREAMLAP_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python"
  cmake --build "$build" --target streamlap_precompiled streamlap_commit >/dev/null
  [[ ! -x $build-packages/bin/nvcc ]] || checked+=(--device)
  "$venv/bin/python" "$root/scripts/syntax.py" "$build" "${checked[@]}"
  if (($# == 1)) && [[ -v conda_packages[$name] ]]; then test_versus_with "$name"; fi
}

# Only the fills have code for one kind of processor.
check_aarch64() {
  local build=$root/build/quick cxx=aarch64-linux-gnu-g++
  say "compiling the fills for aarch64"
  has $cxx || apt_install g++-aarch64-linux-gnu || fail 1 "please install g++-aarch64-linux-gnu"
  configure_build
  cat "$root"/src/staging/{conversions,fills,narrowing,ring,runs}.cpp |
    $cxx -std=c++20 -Wall -Werror -I"$root/include" -I"$build/include" -xc++ -c -o /dev/null -
}

run_compilers() {
  local word names=() paths=()
  for word; do
    if [[ " ${all_compilers[*]} " == *" $word "* ]]; then
      names+=("$word")
    else
      [[ -e $word ]] || fail 2 "'$word' is neither a path nor one of: ${all_compilers[*]}"
      paths+=("$word")
    fi
  done
  has_toolkit || fail 1 "this needs the CUDA Toolkit, and nvcc is not on the PATH"
  ensure_build_tools
  ensure_libraries
  ensure_module_tools
  for word in "${all_compilers[@]}"; do
    ((${#names[@]} == 0)) || [[ " ${names[*]} " == *" $word "* ]] || continue
    if [[ $word == aarch64 ]]; then check_aarch64; else check_with "$word" "${paths[@]}"; fi
  done
}
