check: sh test.sh
shared: [README.md]
agent: scripted
agents:
  scripted: { command: [sh, .swarm/agent.sh] }
