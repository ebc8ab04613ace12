#!/bin/sh
# Hands one hook event to swarm. It never fails, since a hook's exit code 2 would block the user.

# swarm's own agents have the user's plugins too.
[ -z "${SWARM_TASK-}" ] || exit 0

if answer=$(swarm __delegate-hook "$1" 2>/dev/null); then
  printf '%s' "$answer"
fi
