#!/bin/sh
# The scripted agent: records its prompt, then runs the test's snippet for this task and run.
# A command that fails ends the snippet, which swarm sees as a crash.
set -e
NOTES=${0%/*}
# shellcheck source=tests/support/verbs.sh
. "$NOTES/verbs.sh"

RUN=1
while [ -e "$NOTES/$SWARM_TASK.prompt.$RUN" ]; do RUN=$((RUN + 1)); done
PROMPT=$NOTES/$SWARM_TASK.prompt.$RUN
cat >"$PROMPT"
note "$SWARM_TASK.turns" "$SWARM_TURN"

for snippet in "$NOTES/$SWARM_TASK.script.$RUN" "$NOTES/$SWARM_TASK.script.last"; do
  if [ -e "$snippet" ]; then
    # shellcheck source=/dev/null
    . "$snippet"
    exit 0
  fi
done
finish
