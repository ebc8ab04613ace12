import assert from "node:assert/strict";
import test from "node:test";
import { query } from "./index.js";

test("values stay text", () => {
  assert.equal(query("select :'text'", { text: "it's" }), "it's");
});
