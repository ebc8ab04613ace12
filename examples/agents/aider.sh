#!/bin/sh
# One turn of Aider, which commits its own edits. The flags keep its files out of the worktree,
# and its reply unwrapped, so that the promise stays on a line of its own.
exec aider --message-file "$SWARM_PROMPT_FILE" ${SWARM_MODEL:+--model "$SWARM_MODEL"} \
  --yes-always --no-pretty --no-fancy-input --no-detect-urls \
  --no-check-update --no-show-release-notes --no-show-model-warnings --no-analytics \
  --no-gitignore --map-tokens 0 --chat-history-file /dev/null --input-history-file /dev/null \
  </dev/null
