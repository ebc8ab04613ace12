#!/bin/sh
# Leaves each task in the state that it is named for, until AGAIN is set.
set -eu
case ${SWARM_TASK-} in
_qa) exec echo '{"results": [{"id": 1, "result": "PASS", "evidence": "It is there", "screenshots": []}]}' ;;
_* | '') exec echo "An answer" ;;
esac
name=$(echo "$SWARM_TASK" | tr '[:lower:]' '[:upper:]')
mkdir -p "$SWARM_TASK"
case $SWARM_TASK${AGAIN-} in
blocked) exec printf 'Which key?\n<promise>%s_BLOCKED</promise>\n' "$name" ;;
failing) touch failing/bug ;;
stopped) echo unsaved >stopped/draft && exec sleep 600 ;;
staged) swarm claim extra && touch extra && echo "ASSUMPTION: one is enough" ;;
*) rm -f failing/bug ;;
esac
grep -c "Remember this" >"$SWARM_TASK/reminders" || true
git add --all
git commit -qm Work --allow-empty
echo "<promise>${name}_COMPLETE</promise>"
