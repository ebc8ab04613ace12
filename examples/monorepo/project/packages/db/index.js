import { execFileSync } from "node:child_process";

/** Runs SQL with psql and gives what it printed. `:'name'` in the SQL is `values.name`, quoted. */
export function query(sql, values = {}) {
  const url = process.env.DATABASE_URL;
  if (!url) throw new Error("DATABASE_URL is not set");
  const variables = Object.entries(values).map(([name, value]) => `--set=${name}=${value}`);
  const options = ["-XqAt", "--set=ON_ERROR_STOP=1", ...variables, url];
  return execFileSync("psql", options, { input: sql, encoding: "utf8" }).trim();
}
