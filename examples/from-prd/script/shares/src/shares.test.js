import assert from "node:assert/strict";
import test from "node:test";
import { shares } from "./shares.js";

test("the shares add up to the bill", () => {
  assert.deepEqual(shares(1000, 3), [334, 333, 333]);
});
