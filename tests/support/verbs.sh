#!/bin/sh
# What scripted agents and checks can do.

# put PATH [TEXT]: writes a line to a file, making its folder.
put() {
  mkdir -p -- "$(dirname -- "$1")"
  printf '%s\n' "${2-text}" >"$1"
}

# Commits everything, if there is anything.
commit() {
  git add -A
  git diff --cached --quiet || git commit -qm "Work on $SWARM_TASK"
}

# Commits a file in the task's own folder.
work() {
  put "$SWARM_TASK/work.txt" "$SWARM_TASK"
  commit
}

tag() {
  echo "<promise>$(echo "$SWARM_TASK" | tr 'a-z-' 'A-Z_')_$1</promise>"
}

promise() {
  tag COMPLETE
}

# give_up REASON
give_up() {
  printf '%s\n' "$1"
  tag BLOCKED
}

finish() {
  work
  promise
}

# As QA, passes each criterion in the prompt.
pass_all() {
  row='{"id": \1, "result": "PASS", "evidence": "I tried it"}'
  echo "{\"results\": [$(sed -n "s/^\([0-9]*\)\. (.*/$row/p" "$PROMPT" | paste -sd, -)]}"
}

# note NAME [TEXT]: adds a line for the test to read.
note() {
  printf '%s\n' "${2-}" >>"$NOTES/$1.note"
}

# hold NAME: waits in silence until the test releases NAME, or is over.
hold() {
  note "$1.held" $$
  until [ -e "$NOTES/$1.released" ]; do
    [ -d "$NOTES" ] || exit 1
    sleep 0.1
  done
}

# first_time NAME: succeeds once in the whole test.
first_time() {
  mkdir "$NOTES/$1.once" 2>/dev/null
}
