issue-prefix: "ab"
