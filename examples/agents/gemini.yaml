# Gemini CLI as a worker. Copy these keys into .swarm/config.yaml.
# Install it with `npm install -g @google/gemini-cli`, then log in or export GEMINI_API_KEY.
agent: gemini
agents:
  gemini:
    # With its stdin on a pipe, it reads the prompt there and asks no questions.
    command: [gemini, --approval-mode=yolo, --skip-trust]
# It keeps its login and its chats here.
writable: [~/.gemini]
