#!/bin/sh
# Records what this build stores, as a fixture that every later one must open:
#   cargo build && tests/stored/record.sh v2
# Record one for each new format version, and never record an old one again.
set -eu
here=$(cd "$(dirname "$0")" && pwd -P)
fixture=$here/${1:?usage: record.sh NAME}
mkdir "$fixture"
root=$(cd "$(mktemp -d)" && pwd -P)
mkdir "$root/repo"
cd "$root/repo"

sealed() {
  env -i PATH="$here/../../target/debug:$PATH" HOME="$root" TMUX_TMPDIR="$root" TZ=UTC "$@"
}

sealed git init -q -b main
sealed git config user.name Test
sealed git config user.email test@example.com
mkdir .swarm
cp "$here/agent.sh" agent.sh
cat >.swarm/config.yaml <<'YAML'
check: test ! -e failing/bug
setup: "true"
env: { NAME: "app_{{ id }}" }
protect: [golden/**]
shared: [{ path: NEWS, regenerate: touch NEWS }]
agent: scripted
agents: { scripted: { command: [sh, agent.sh] } }
limits: { turns: 2, spend: 5, check_time: 10m, free_disk: 1MB }
YAML
{
  echo "mission: Store one of everything"
  echo "tasks:"
  for slug in merged staged blocked failing stopped; do
    echo "  - { slug: $slug, goal: Build $slug., scope: { create: [$slug/**] }, acceptance: [It is there] }"
  done
  echo "  - { slug: waiting, goal: Build on it., scope: { create: [waiting/**] }, needs: [blocked] }"
} >.swarm/plan.yaml
sealed git add --all
sealed git commit -qm Start

sealed swarm launch
until [ -e ../repo.worktrees/stopped/stopped/draft ]; do sleep 0.1; done
sealed swarm send stopped "Remember this"
sealed swarm stop stopped
sealed swarm wait || true
sealed swarm test || true
sealed swarm merge merged --yes
sealed swarm delegate --agent scripted "Say something"
sealed swarm stop

sealed swarm status --json >"$fixture/status.json"
sealed git bundle create -q "$fixture/repo.bundle" --branches --glob=refs/swarm
rm -r .git/swarm/bin .git/swarm/bells .git/swarm/locks .git/swarm/mission/git
find .git/swarm -type s -exec rm {} +
cp -R .git/swarm "$fixture/swarm"
find "$fixture" -type f ! -name repo.bundle -exec perl -pi -e "s{\Q$root\E}{/ROOT}g" {} +
rm -rf "$root"
