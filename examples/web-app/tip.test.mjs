import assert from "node:assert/strict";
import test from "node:test";
import { withTip } from "./public/tip.mjs";

test("the tip is 15%", () => assert.equal(withTip(80).toFixed(2), "92.00"));
