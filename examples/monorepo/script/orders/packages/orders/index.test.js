import assert from "node:assert/strict";
import test from "node:test";
import { order } from "./index.js";

test("an order gives its total", () => {
  assert.equal(order("tea", 2), 700);
});
