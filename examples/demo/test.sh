#!/bin/sh
# Each line of tests/COMMAND.txt holds an input and the expected output, split by "|".
status=0
for file in tests/*.txt; do
  name=$(basename "$file" .txt)
  while IFS='|' read -r input expected; do
    actual=$(echo "$input" | sh textkit "$name")
    if [ "$actual" = "$expected" ]; then
      echo "ok    $name: $input"
    else
      echo "FAIL  $name: expected '$expected', got '$actual'"
      status=1
    fi
  done <"$file"
done
exit "$status"
