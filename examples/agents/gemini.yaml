# Gemini CLI as a worker. Copy these keys into .swarm/config.yaml.
# Install it with `npm install -g @google/gemini-cli`, then log in or export GEMINI_API_KEY.
agent: gemini
agents:
  gemini: { acp: [gemini, --acp] }
