import assert from "node:assert/strict";
import test from "node:test";
import { push, take } from "./index.js";

test("the oldest job comes first", () => {
  push("mail");
  push("invoice");
  assert.deepEqual([take(), take(), take()], ["mail", "invoice", ""]);
});
