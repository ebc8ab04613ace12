check: node --test
serve: node server.mjs
