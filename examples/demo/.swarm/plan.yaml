mission: Give textkit four more commands, and a better trim
tasks:
  - slug: words
    goal: "`textkit words` counts the words of each line."
    scope: { create: [commands/words.sh, tests/words.txt] }
  - slug: shout
    goal: "`textkit shout` turns text into capitals."
    scope: { create: [commands/shout.sh, tests/shout.txt] }
  - slug: slugify
    goal: "`textkit slugify` turns a title into a file name."
    scope: { create: [commands/slugify.sh, tests/slugify.txt] }
  - slug: summary
    goal: "`textkit summary` says how long a text is, using `words`."
    scope: { create: [commands/summary.sh, tests/summary.txt] }
    needs: [words]
  - slug: trim
    goal: "`textkit trim` also removes tabs from both ends of a line."
    scope: { modify: [commands/trim.sh, tests/trim.txt] }
