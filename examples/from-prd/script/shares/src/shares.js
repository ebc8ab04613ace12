/** The first people pay the odd cents. */
export function shares(cents, people) {
  const share = (_, person) => Math.floor(cents / people) + (person < cents % people ? 1 : 0);
  return Array.from({ length: people }, share);
}
