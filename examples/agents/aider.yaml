# Aider as a worker. Copy these keys into .swarm/config.yaml, and aider.sh into .swarm/.
# Install it with `pipx install aider-chat`, then export your provider's API key.
agent: aider
agents:
  aider:
    command: [.swarm/aider.sh]
# The fence withholds every other key.
secrets: [ANTHROPIC_API_KEY]
# It keeps its caches here.
writable: [~/.aider]
