// Fills an empty database.
import { readdirSync, readFileSync } from "node:fs";
import { query } from "./index.js";

const folder = new URL("migrations/", import.meta.url);
for (const name of readdirSync(folder).sort()) {
  query(readFileSync(new URL(name, folder), "utf8"));
}
