# shellcheck shell=sh
# Stands in for git in a worktree, to give it a stash of its own and to keep a needless error from
# the agent. swarm puts these variables above it:
#   real  the git program
#   ours  the git folder that the worktrees share
: "${real?}" "${ours?}"
[ "${GIT_EXEC_PATH-}" != "${0%/*}" ] || unset GIT_EXEC_PATH

# The fence closes a file of the home folder that the user replaces in mid-run, as `git config` does.
if [ -z "${GIT_CONFIG_GLOBAL-}" ] && [ -f ~/.gitconfig ] && ! true 2>/dev/null <~/.gitconfig; then
  export GIT_CONFIG_GLOBAL="${0%/*}/../users-config"
fi

# git's own options come before the command. These two name arguments for `eval`, as in "${1}".
options='' words='' verb='' count=0 is_value=''
for word; do
  count=$((count + 1))
  if [ -n "$is_value" ]; then
    is_value=''
  elif [ -z "$verb" ]; then
    case $word in
      -C | -c | --git-dir | --work-tree | --namespace | --config-env | --attr-source) is_value=1 ;;
      -*) ;;
      *) verb=$word ;;
    esac
  fi
  case $verb in "" | stash) ;; *) break ;; esac
  if [ -z "$verb" ]; then options="$options \"\${$count}\""; else words="$words \"\${$count}\""; fi
done
# git puts this folder first on the PATH of its hooks, and a hook may stash.
case $verb in commit | hook) export GIT_EXEC_PATH="${GIT_EXEC_PATH:-${0%/*}}" ;; esac

# These commands end by deleting refs of the worktree's own, such as AUTO_MERGE. To delete any ref,
# git locks `packed-refs`. The fence can open that lock only along with all of the user's refs, so
# the reference-transaction hook deletes them instead, and git's error about the lock is left out.
run() {
  case ${SWARM_FENCED:+$verb} in
    am | checkout | cherry-pick | commit | merge | pull | rebase | reset | revert | switch) ;;
    *) exec "$real" "$@" ;;
  esac
  # A process that a hook leaves running may hold the pipe open, so a last line marks git's end.
  ended="swarm-git-$$-ended:"
  {
    {
      "$real" "$@" 2>&1 >&9 9>&-
      echo "$ended$?"
    } | {
      while IFS= read -r line; do
        case $line in
          *"$ended"*) printf %s "${line%"$ended"*}" >&2; exit "${line##*:}" ;;
          *"$ours/"*packed-refs.lock*) ;;
          *) printf '%s\n' "$line" >&2 ;;
        esac
      done
      exit 1
    }
  } 9>&1
  exit
}
case "$verb $*" in "stash "* | *" stash@{"* | *" refs/stash"*) ;; *) run "$@" ;; esac

dir=$(eval "\"\$real\" $options rev-parse --absolute-git-dir" 2>/dev/null)
case $dir in "$ours"/worktrees/*/*) exec "$real" "$@" ;; "$ours"/worktrees/*) ;; *) exec "$real" "$@" ;; esac

# All worktrees share `refs/stash`. So this one's is in a git folder that shares all but the refs.
own=$dir/own-stash
ask() { "$real" --git-dir="$dir" "$@"; }

if [ "$verb" != stash ]; then
  for word; do
    shift
    case $word in
      *" "*) ;;
      stash@\{* | refs/stash*)
        entry=${word%%[:^~]*}
        id=$("$real" --git-dir="$own" rev-parse -q --verify "$entry" 2>/dev/null) || {
          echo "swarm: this worktree has a stash of its own, which holds no $entry" >&2
          exit 1
        }
        word=$id${word#"$entry"}
        ;;
    esac
    set -- "$@" "$word"
  done
  run "$@"
fi

if [ "$(eval "set -- $words" && printf %s "${2-}")" = branch ]; then
  echo "swarm: a worker changes only its own branch. Use: git stash pop" >&2
  exit 1
fi

set -e
if [ ! -e "$own/config" ]; then
  mkdir -p "$own/refs" "$own/info"
  ln -sf "$ours/objects" "$ours/lfs" "$ours/shallow" "$own"
  ln -sf "$ours/info/exclude" "$ours/info/attributes" "$dir/info/sparse-checkout" "$own/info"
  printf '%s\n' '[core]' 'repositoryFormatVersion = 1' \
    '[extensions]' "objectFormat = $(ask rev-parse --show-object-format)" \
    '[include]' 'path = ../../../config' 'path = ../config.worktree' \
    '[core]' 'bare = false' 'splitIndex = false' >"$own/config"
fi
for part in "$dir"/sharedindex.*; do
  [ ! -e "$part" ] || ln -sf "$part" "$own"
done
head=$(ask rev-parse --verify HEAD)
if branch=$(ask symbolic-ref -q HEAD); then
  mkdir -p "$own/${branch%/*}"
  echo "$head" >"$own/$branch"
  head="ref: $branch"
fi
printf '%s\n' "$head" >"$own/HEAD"
# shellcheck disable=SC2034
top=$(eval "\"\$real\" $options rev-parse --show-toplevel")
GIT_INDEX_FILE=$(eval "\"\$real\" $options rev-parse --path-format=absolute --git-path index")
export GIT_INDEX_FILE
set +e

eval "\"\$real\" $options -c core.hooksPath=\"\$own/hooks\" --git-dir=\"\$own\" --work-tree=\"\$top\" $words"
status=$?
# The repository has to know of each entry, or `git gc` would delete it.
if id=$("$real" --git-dir="$own" rev-parse -q --verify refs/stash); then
  ask update-ref --create-reflog refs/worktree/stash "$id"
fi
exit $status
