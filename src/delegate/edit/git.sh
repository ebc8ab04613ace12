# shellcheck shell=sh
# Stands in for git on a writing job's PATH. swarm puts these variables above it:
#   real          the git program
#   ours          the git folder of the job's repository
#   verbs         the commands that are refused whatever their arguments
#   barred, free  the counts of git's settings with the bar on git, and without
: "${real?}" "${ours?}" "${verbs?}" "${barred?}" "${free?}"
[ "$GIT_CONFIG_COUNT" != "$barred" ] || GIT_CONFIG_COUNT=$free

# Whether this command, with its arguments, would change the repository.
writes() {
  operands=0
  for word; do
    case $word in -*) ;; *) operands=$((operands + 1)) ;; esac
  done
  case "$* " in
    "branch "* | "tag "*)
      case "$* " in
        *" -"[cCdDfmMu]* | *" --"delete* | *" --"move* | *" --"*upstream*) return 0 ;;
        *" -l "* | *" --list "* | *contains* | *merged* | *" --points-at"*) return 1 ;;
      esac
      [ $operands -gt 1 ] ;;
    "config get "* | "config list "* | "config "*--get*) return 1 ;;
    "config -f "* | "config "*--file*) return 1 ;;
    "config "*--unset* | "config "*--remove-section* | "symbolic-ref "*-d*) return 0 ;;
    "config "* | "symbolic-ref "*) [ $operands -gt 2 ] ;;
    "remote "* | "worktree "* | "submodule "* | "notes "* | "replace "* | "sparse-checkout "*)
      case " $* " in *" list "* | *" show "* | *" get-url "* | *" status "*) return 1 ;; esac
      [ $operands -gt 1 ] ;;
    "apply "*--index* | "apply "*--cached* | "apply "*--3way* | "apply "*"-3 "*) return 0 ;;
    "reflog expire "* | "reflog delete "* | "reflog drop "*) return 0 ;;
    *) case " $verbs " in *" $1 "*) return 0 ;; *) return 1 ;; esac ;;
  esac
}

(
  while [ $# -gt 0 ]; do
    case $1 in
      -C) cd "${2:-.}" 2>/dev/null || exit 0; shift ;;
      --git-dir) export GIT_DIR="$2"; shift ;;
      --git-dir=*) export GIT_DIR="${1#*=}" ;;
      -c | --config-env | --namespace | --work-tree) shift ;;
      -*) ;;
      *) break ;;
    esac
    [ $# -eq 0 ] || shift
  done
  if words=$("$real" config --get "alias.$1" 2>/dev/null); then
    shift
    set -f
    # shellcheck disable=SC2086
    set -- ${words#!git } "$@"
  fi
  writes "$@" || exit 0
  [ "$("$real" rev-parse --path-format=absolute --git-common-dir 2>/dev/null)" = "$ours" ] || exit 0
  echo "swarm: this job may not run git $*. Edit the files, and leave the changes uncommitted." >&2
  exit 1
) && exec "$real" "$@"
