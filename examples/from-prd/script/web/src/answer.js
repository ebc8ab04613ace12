import { isCount } from "./numbers.js";
import { shares } from "./shares.js";

const MOST_PEOPLE = 1000;

/** The status and the body for a request's path. */
export function answer(path) {
  const [route, query] = path.split("?");
  if (route !== "/split") return [404, { error: "try /split?cents=1000&people=3" }];
  const [cents, people] = ["cents", "people"].map((name) => Number(new URLSearchParams(query).get(name)));
  if (!isCount(cents) || !isCount(people) || people > MOST_PEOPLE) {
    return [400, { error: `cents and people must be whole and positive, with at most ${MOST_PEOPLE} people` }];
  }
  return [200, shares(cents, people)];
}
