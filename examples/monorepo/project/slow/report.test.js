// Stands in for an end-to-end suite: it takes a while, and fails once through no fault of the code.
import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import test from "node:test";
import { query } from "../packages/db/index.js";

test("the stock report adds up", () => {
  const isFirstRun = mkdirSync(`${tmpdir()}/shop-report-has-run`, { recursive: true });
  assert.ok(!isFirstRun, "the report server timed out");
  assert.equal(query("select sum(cents) from products, pg_sleep(1)"), "1250");
});
