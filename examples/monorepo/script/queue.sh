#!/bin/sh
pnpm install --no-frozen-lockfile
