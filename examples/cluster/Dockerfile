# An image for workers: git, the agent, and the tools that your project's checks need.
# Build it from the top of swarm's source:
#   docker build -f examples/cluster/Dockerfile -t registry.example.com/swarm-worker:1 .

# swarm copies itself into a pod that lacks it, if both machines have the same platform.
# Having it in the image saves that copy, and lets a Mac use the cluster.
FROM rust:1-bookworm AS swarm
COPY . /source
RUN cargo install --locked --path /source --root /swarm

# Start from your project's own toolchain here.
FROM node:22-bookworm
RUN npm install --global @anthropic-ai/claude-code
COPY --from=swarm /swarm/bin/ /usr/local/bin/
USER 1000:1000
