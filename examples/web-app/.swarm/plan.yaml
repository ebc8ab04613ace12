mission: Let people split the bill

tasks:
  - slug: split
    goal: The page has a field "People", and shows each person's share below the total.
    scope:
      modify: [public/, tip.test.mjs]
    acceptance:
      - 'With a bill of 80 and 4 people, the page shows "Each pays: 23.00".'
