#!/bin/sh
# One line if a swarm is running, work is waiting, or the program does not go with the plugin.

# swarm's own agents have the user's plugins too.
[ -z "${SWARM_TASK-}" ] || exit 0

swarm __session-start "$CLAUDE_PLUGIN_ROOT" 2>/dev/null && exit 0

# The program is missing, or is another of that name. The path is quoted for the shell, then for JSON.
root=$(printf '%s' "$CLAUDE_PLUGIN_ROOT" | sed -e "s/'/'\\\\''/g" -e 's/[\\"]/\\&/g')
line="swarm: the plugin needs the swarm program on PATH. Install it with: cargo install --locked --path '$root'"
printf '{"systemMessage":"%s","hookSpecificOutput":{"hookEventName":"SessionStart","additionalContext":"%s"}}\n' "$line" "$line"
