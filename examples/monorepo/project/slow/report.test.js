// Stands in for an end-to-end suite: it takes a while, and fails once on a cold database.
import assert from "node:assert/strict";
import test from "node:test";
import { query } from "../packages/db/index.js";

test("the stock report adds up", () => {
  assert.notEqual(query("select nextval('report_runs')"), "1", "timed out on a cold database");
  assert.equal(query("select sum(cents) from products, pg_sleep(1)"), "1250");
});
