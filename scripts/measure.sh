# shellcheck shell=bash
# The commands that measure, and the one that shows a recording instead.

no_gpu=3

new_run_folder() {
  mkdir -p "$root/results/local"
  mktemp -d "$root/results/local/$(date -u +%Y%m%d-%H%M%S)-XXX"
}

require_toolkit() { has_toolkit || fail $no_gpu "nothing was measured: there is no CUDA Toolkit (nvcc is not on the PATH)"; }

run_demo() {
  local shown=$root/results/local/demo gate=$root/results/h100/gate consoles=("$root"/results/*/console.txt)
  local recorded=${consoles[0]%/*}
  ensure_python
  echo "RECORDED, and not measured on this machine. The whole table is in $recorded/console.txt."
  grep -m 1 ' cases$' "$recorded/console.txt"
  sed -En '/^Best case/,$p' "$recorded/console.txt"
  printf '\nRECORDED comparison: unchanged runs, against a build with slowed kernels and lost overlap.\n'
  "$venv/bin/streamlap" compare "$gate/unchanged" "$gate/changed" || (($? == 1))
  printf '\nRECORDED profile of a pipeline that frees memory after each chunk.\n'
  "$venv/bin/streamlap" trace "$root/tests/fixtures/blocking_call.sqlite"
  printf '\nThe report of the RECORDED run:\n'
  "$venv/bin/streamlap" report "$recorded/run.csv" -o "$shown" --advice --note "A recording. Nothing here was measured on this machine."
}

# Only a person at a bare command gets the recording: a script must never take it for a result.
demo_or_fail() {
  [[ $1 == 0 && -z ${CI+set} ]] || fail $no_gpu "nothing was measured: $2. ./run demo shows a recorded run."
  say "nothing was measured: $2. Here is the recorded run instead."
  run_demo
  exit
}

run_bench() {
  local given=$# runs=1 flags=() own_output=false own_timelines=false measures=true announce=1
  while (($#)); do
    case $1 in
      --runs) runs=${2:-} && shift $(($# > 1)) ;;
      --runs=*) runs=${1#*=} ;;
      *) flags+=("$1") ;;&
      --benchmark_out | --benchmark_out=* | --benchmark_out_format*) own_output=true ;;
      --benchmark_format*) announce=2 ;; # standard output is then the results
      --timeline* | --no-trace) own_timelines=true ;;
      -h | --help | --benchmark_list_tests* | --calibrate* | --check-races*) measures=false ;;
    esac
    shift
  done
  [[ $runs =~ ^[1-9][0-9]{0,2}$ ]] || fail 2 "--runs takes a number from 1 to 999, not '$runs'"
  ((runs == 1)) || ! $own_output || fail 2 "--runs names its own files, so it cannot take --benchmark_out"
  has_toolkit || demo_or_fail "$given" "there is no CUDA Toolkit (nvcc is not on the PATH)"
  # Spares a newcomer minutes of building. With other flags, the binary gives its own diagnosis.
  if [[ ${flags[*]} =~ ^(--quick)?$ ]] && ! has_gpu; then
    demo_or_fail "$given" "there is no NVIDIA GPU, or no driver"
  fi
  build_targets streamlap-bench streamlap-advise
  if ! $measures || $own_output; then exec "$build/streamlap-bench" "${flags[@]}"; fi

  local folder number status=0
  ensure_python
  folder=$(new_run_folder)
  $own_timelines || flags+=("--timeline=$folder/timelines")
  for number in $(seq -w "$runs"); do
    "$build/streamlap-bench" "${flags[@]}" "--benchmark_out=$folder/run$number.csv" || status=$?
    [[ -e $folder/run$number.csv ]] && continue
    find "$folder" -type d -empty -delete
    ((status == no_gpu)) && demo_or_fail "$given" "no GPU is usable"
    exit $status
  done
  say "the results are in $folder, and the last line below is the report"
  "$venv/bin/streamlap" report "$folder" -o "$folder" --advice >&$announce
  exit $status
}

run_profile() {
  (($# > 0)) || fail 2 "give a filter, such as: ./run profile 'plain/depth/pinned/size:4194304'"
  require_toolkit
  build_targets streamlap-bench
  local command=("$build/streamlap-bench" --benchmark_min_time=5x "--benchmark_filter=$1" "${@:2}") folder status=0
  "${command[@]}" --benchmark_list_tests >/dev/null
  has nsys || fail $no_gpu "nothing was measured: Nsight Systems' nsys is not on the PATH"
  ensure_python
  folder=$(new_run_folder)
  say "profiling into $folder"
  nsys profile -t cuda,nvtx -s none --cpuctxsw=none --cuda-graph-trace=node --export=sqlite \
    -o "$folder/profile" "${command[@]}" >"$folder/nsys.log" || status=$?
  ((status == 0)) || fail $status "the profiled run failed; see $folder/nsys.log"
  "$venv/bin/streamlap" trace "$folder/profile.sqlite" --by-range --plot "$folder/profile.png"
}

run_peers() {
  require_toolkit
  ensure_venv
  "$venv/bin/python" -c 'import cupy, torch, torchvision' 2>/dev/null ||
    fail 2 "this needs PyTorch, torchvision and CuPy built for your CUDA version, in python3 or in $venv"
  ensure_module
  build_targets streamlap-bench streamlap_peers streamlap_python
  PYTHONPATH=$build/python${PYTHONPATH:+:$PYTHONPATH} "$venv/bin/python" "$root/validation/peers/compare_peers.py" --build "$build" "$@"
}
