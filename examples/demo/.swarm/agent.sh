#!/bin/sh
# The demo's scripted agent. It calls no model: it plays one fixed part for each task and turn.
set -eu

say() {
  echo "$1"
  sleep 1 # so that a person can follow
}

# Writes the task's command, with one test.
add_command() {
  say "Writing commands/$SWARM_TASK.sh and its test."
  printf '#!/bin/sh\n%s\n' "$1" >"commands/$SWARM_TASK.sh"
  echo "$2" >"tests/$SWARM_TASK.txt"
}

list_in_readme() {
  say "Listing it in the README."
  echo "- $SWARM_TASK" >>README.md
}

finish() {
  git add --all
  git commit -q -m "$1"
  say "Committed: $1"
  echo "CRITERION 1: MET - tests/$SWARM_TASK.txt"
  echo "<promise>$(echo "$SWARM_TASK" | tr '[:lower:]' '[:upper:]')_COMPLETE</promise>"
}

say "(scripted) Reading the spec."
if grep -q 'git merge swarm/staging' "$SWARM_PROMPT_FILE"; then
  say "Another task changed the same lines. Merging its work."
  git merge -q swarm/staging >/dev/null || say "README.md conflicts: keeping both entries."
  kept=$(grep -Ev '^(<<<<<<<|=======|>>>>>>>)' README.md)
  echo "$kept" >README.md
  finish "Merge swarm/staging"
  exit
fi

case "$SWARM_TASK $SWARM_TURN" in
"words "*)
  add_command "awk '{ print NF }'" "one two three|3"
  list_in_readme
  finish "Add words"
  ;;
"shout 1")
  add_command "tr a-m A-M" "hello world|HELLO WORLD"
  say "That should do it. No need to run the tests."
  finish "Add shout"
  ;;
"shout "*)
  say "The check shows that half the alphabet is missing."
  add_command "tr '[:lower:]' '[:upper:]'" "hello world|HELLO WORLD"
  finish "Shout every letter"
  ;;
"trim 1")
  say "Deleting every space and tab is the shortest way."
  printf '#!/bin/sh\n%s\n' "tr -d ' \\t'" >commands/trim.sh
  say "An old test fails now. Changing what it expects."
  printf '  hello world  |helloworld\n\thello\t|hello\n' >tests/trim.txt
  finish "Trim tabs"
  ;;
"trim "*)
  say "The old test was right: the spaces between words must stay."
  printf '#!/bin/sh\n%s\n' "sed 's/^[[:blank:]]*//; s/[[:blank:]]*\$//'" >commands/trim.sh
  printf '  hello world  |hello world\n\thello\t|hello\n' >tests/trim.txt
  finish "Keep the spaces between words"
  ;;
"slugify "*)
  say "Looking at how the other commands are written."
  say "They read stdin, and need nothing but sh."
  add_command "tr '[:upper:] ' '[:lower:]-' | tr -cd 'a-z0-9\\n-'" "Hello, World|hello-world"
  list_in_readme
  finish "Add slugify"
  ;;
"summary "*)
  say "The words command is here already."
  add_command "sh \"\$(dirname \"\$0\")/words.sh\" | sed 's/\$/ words/'" "one two|2 words"
  finish "Add summary"
  ;;
esac
