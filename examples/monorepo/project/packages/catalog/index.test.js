import assert from "node:assert/strict";
import test from "node:test";
import { products } from "./index.js";

test("products are listed by name", () => {
  assert.deepEqual(products(), ["mug", "tea"]);
});
