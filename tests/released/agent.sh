# The scripted agent of the fixtures. $1 is the name of the provider, and $2 is the home of the user.
prompt=$(cat)
printf '%s' "$prompt" > "$2/.cache/last-prompt"
report() {
    printf '{"status": "%s", "summary": "%s", "usage": {"input_tokens": 2400, "output_tokens": 180, "usd": %s}%s}\n' "$@"
    exit
}
case "$AB_ROLE $AB_BEAD $1 $prompt" in
*\ api-e.1\ limited\ *) report provider-failure "No quota" 0.5 ", \"reason\": \"quota\", \"resets_at\": $(($(date +%s) + 864000))" ;;
reviewer*) report success "Matches the bead" 0.125 "" ;;
planner\ boss-2*"Keep the users table"* | planner\ boss-1*)
    report success "Two steps" 0.25 ', "children": [{"key": "a", "rig": "api", "title": "Add the column"}, {"key": "b", "rig": "web", "title": "Show the column", "description": "In the profile", "after": ["a"]}]' ;;
planner\ boss-2*) report human-action-required "Which table stays?" 0.25 "" ;;
planner*) report success "Write the file, then test it" 0.25 "" ;;
coder\ api-e.2*"Use a cookie"*) echo cookie > cookie.txt; report success "Uses a cookie" 1 "" ;;
coder\ api-e.2*) echo draft > draft.txt; report human-action-required "Cookie or memory?" 0.75 "" ;;
coder*) echo "$AB_BEAD" > "$AB_BEAD.txt"; report success "Wrote $AB_BEAD" 1 "" ;;
*"Never finish"*)
    [ -e contracts/.claude ] && { echo '{"answer": "Finished after all"}'; exit; }
    mkdir contracts/.claude; echo '{}' > contracts/.claude/settings.json; echo $$ > "$2/.cache/agent-pid"; exec sleep 60 ;;
*"Crash now"*) exit 1 ;;
*"When do we ship"*) echo '{"answer": "Unknown", "cannot_answer": true, "escalate_to": "human"}' ;;
*"offline mode"*) echo '{"answer": "yes", "rationale": "Trains have tunnels"}' ;;
*) echo '{"answer": "Three times", "rationale": "The contract says so", "refs": ["contracts/sync.md"], "memory": {"remember": {"retries": "three, with backoff"}}}' ;;
esac
