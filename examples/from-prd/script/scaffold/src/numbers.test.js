import assert from "node:assert/strict";
import test from "node:test";
import { isCount } from "./numbers.js";

test("a count is whole and positive", () => {
  assert.deepEqual([1, 0, 1.5].map(isCount), [true, false, false]);
});
