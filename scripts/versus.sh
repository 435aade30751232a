# shellcheck shell=bash
# Compares the working tree with another commit, by running both.

# The whole suite has too many rows for the pairs that each needs within a few minutes.
versus_rows='/auto/pinned/|^kernel/\w+/(plain|fused|fused_backward|tuned_static)/'

# Leaves the commit's files in a folder of their own, which later comparisons build again quickly.
export_commit() {
  local commit=$1 tree=$2
  [[ -d $tree ]] && return
  rm -rf "$tree.partial"
  mkdir -p "$tree.partial"
  git -C "$root" archive "$commit" | tar -x -C "$tree.partial"
  mv "$tree.partial" "$tree"
}

run_versus() {
  if [[ ${1:-} == --help ]]; then ensure_python && exec "$venv/bin/streamlap" versus --help; fi
  [[ ${1:--} != -* ]] || fail 2 "give a commit, such as: ./run versus origin/main --threshold 2%"
  local commit tree flag flags=("${@:2}") own_filter=false own_folder=false folder
  ensure_programs git
  commit=$(git -C "$root" rev-parse --verify --quiet "$1^{commit}") ||
    fail 2 "'$1' is no commit here; a shallow clone may have to fetch it"
  require_toolkit
  for flag in "${flags[@]}"; do
    case $flag in
      --filter | --filter=*) own_filter=true ;;
      -o* | --output | --output=*) own_folder=true ;;
    esac
  done
  ensure_python
  build_targets streamlap-bench
  tree=$root/build/versus/$commit
  export_commit "$commit" "$tree"
  say "the base is $1, in $tree"
  root=$tree build=$tree/build/release build_targets streamlap-bench

  $own_filter || flags+=(--filter "$versus_rows")
  if ! $own_folder; then
    folder=$(new_run_folder)
    say "the samples go to $folder"
    flags+=(-o "$folder")
  fi
  exec "$venv/bin/streamlap" versus "$tree/build/release/streamlap-bench" "$build/streamlap-bench" "${flags[@]}"
}
