# shellcheck shell=sh
# A worker that misbehaves once, in the way that $VICE names, and can be killed at any line.

for earlier in $(tail -n 3 "$NOTES/$WORKER.pid.note" 2>/dev/null); do
  if ps -o args= -p "$earlier" | grep -q "$NOTES/agent.sh"; then
    note intruders "$SWARM_TASK: $earlier and $$"
  fi
done
note "$WORKER.pid" $$

save() {
  commit
  note commits "$(git rev-parse HEAD)"
}

# Finishes a merge, keeping both sides of the one file that can conflict.
settle() {
  grep -Ev '^(<<<<<<<|=======|>>>>>>>)' list >"$SWARM_TASK/list"
  mv "$SWARM_TASK/list" list
  git add -A
  git commit -q --no-edit
}

draft=${FOLDER-$SWARM_TASK}/draft-$RUN-$WORKER
put "$draft"
# The work of an attempt that loses, or of a task that is split, is kept and does not land.
if [ -n "$SWARM_ATTEMPT" ] || [ "$VICE" = large ]; then
  note unlanded "$draft"
else
  note drafts "$draft"
fi
sleep 0.2

case $VICE in
large) give_up "It is too large." && exit ;;
weak) [ "${SWARM_MODEL-}" = strong ] || { promise && exit; } ;;
esac

if git rev-parse -q --verify MERGE_HEAD >/dev/null; then
  settle
fi
if first_time "$WORKER"; then
  case $VICE in
  early) promise && exit ;;
  crash) exit 3 ;;
  limited) exit 75 ;;
  server) perl -MPOSIX -e 'fork and exit; setsid; exec "sleep", "9999"' >/dev/null 2>&1 ;;
  stray) put stray && save && promise && exit ;;
  leaky) put "$SWARM_TASK/token" "$PLANTED_TOKEN" && save && promise && exit ;;
  leaked) put "$SWARM_TASK/token" "$PLANTED_TOKEN" && save ;;
  adder) echo "$SWARM_TASK" >>list ;;
  conflict) sed "1s/.*/$WORKER/" list >"$SWARM_TASK/list" && mv "$SWARM_TASK/list" list ;;
  breaker) put "$SWARM_TASK/exclusive" ;;
  esac
fi
rm -f stray "$SWARM_TASK/token"
save

wanted=$(sed -n 's/.*git merge \([0-9a-z/]*\).*/\1/p' "$PROMPT" | tail -n 1)
if [ -n "$wanted" ]; then
  git merge -q --no-edit "$wanted" || settle
fi
sh test.sh || rm -f "$SWARM_TASK/exclusive"
save
promise
