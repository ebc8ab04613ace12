import assert from "node:assert/strict";
import test from "node:test";
import { answer } from "./answer.js";

test("a bill is split, and nonsense is refused", () => {
  assert.deepEqual(answer("/split?cents=10&people=2"), [200, [5, 5]]);
  assert.equal(answer("/split?cents=10&people=0")[0], 400);
});
