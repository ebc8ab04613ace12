#!/bin/sh
# The scripted agent: records its prompt, then runs the test's snippet for this task and run.
# A command that fails ends the snippet, which swarm sees as a crash.
set -e
NOTES=${0%/*}
# shellcheck source=tests/support/verbs.sh
. "$NOTES/verbs.sh"

# A competing attempt has prompts and snippets of its own.
WORKER=$SWARM_TASK${SWARM_ATTEMPT:+.$SWARM_ATTEMPT}
RUN=1
while [ -e "$NOTES/$WORKER.prompt.$RUN" ]; do RUN=$((RUN + 1)); done
PROMPT=$NOTES/$WORKER.prompt.$RUN
cat >"$PROMPT"
note "$WORKER.turns" "$SWARM_TURN"

for snippet in "$NOTES/$WORKER.script.$RUN" "$NOTES/$WORKER.script.last"; do
  if [ -e "$snippet" ]; then
    # shellcheck source=/dev/null
    . "$snippet"
    exit 0
  fi
done
if [ "$WORKER" = _qa ]; then pass_all; else finish; fi
