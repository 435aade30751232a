# shellcheck shell=bash
# Compares the working tree with another commit, by running both.

# The whole suite has too many rows for the pairs that each needs within a few minutes.
versus_rows='^pipeline/vector_sum/plain/auto/\w+/size:(262144|4194304)$'
versus_rows+='|^(pipeline/pixel_loss/fused/auto/pinned|kernel/pixel_loss/fused(_backward)?)/float/.*:64x16x256x256$'
versus_rows+='|^kernel/vector_sum/plain/|^kernel/box_filter/tuned_static/.*:16384x16384/radius:5$'
versus_rows+='|^link/\w+/(pinned|staged)/size:16777216$'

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
  local reference=$1 commit flags=() own_rows=false own_folder=false
  ensure_programs git
  commit=$(git -C "$root" rev-parse --verify --quiet "$reference^{commit}") ||
    fail 2 "'$reference' is no commit here; a shallow clone may have to fetch it"
  require_toolkit
  while shift && (($#)); do
    case $1 in
      --) own_rows=true && shift && break ;;
      --filter | --filter=*) own_rows=true ;;
      -o* | --output | --output=*) own_folder=true ;;
    esac
    flags+=("$1")
  done

  local tree=$root/build/versus/$commit folder
  local base_build=$tree/build/${build##*/}
  ensure_python
  build_targets streamlap-bench
  export_commit "$commit" "$tree"
  say "the base is $reference, in $tree"
  root=$tree build=$base_build build_targets streamlap-bench

  $own_rows || flags+=(--filter "$versus_rows")
  if ! $own_folder; then
    folder=$(new_run_folder)
    say "the samples go to $folder"
    flags+=(-o "$folder")
  fi
  local base=("$base_build/streamlap-bench" "$@") new=("$build/streamlap-bench" "$@")
  exec "$venv/bin/streamlap" versus "${base[*]@Q}" "${new[*]@Q}" "${flags[@]}"
}
