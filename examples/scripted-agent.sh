#!/bin/sh
# Stands in for a model in the example projects: scripted-agent.sh SCRIPT_FOLDER
#
# As the planner it answers with plan.json, and as QA it passes each criterion untried. As a worker
# it copies the folder named after its task into the worktree, runs the shell file of that name if
# there is one, and commits.
set -eu
script=$1

if [ "$SWARM_TASK" = _qa ]; then
  row='{"id": \1, "result": "PASS", "evidence": "A script stands in for QA"}'
  echo "{\"results\": [$(sed -n "s/^\([0-9]*\)\. (.*/$row/p" | paste -sd, -)]}"
  exit
fi
cat >/dev/null
if [ "$SWARM_TASK" = _planner ]; then
  exec cat "$script/plan.json"
fi
cp -R "$script/$SWARM_TASK/." .
if [ -e "$script/$SWARM_TASK.sh" ]; then
  sh -e "$script/$SWARM_TASK.sh"
fi
git add -A
git commit -qm "Add $SWARM_TASK"
echo "<promise>$(echo "$SWARM_TASK" | tr 'a-z-' 'A-Z_')_COMPLETE</promise>"
