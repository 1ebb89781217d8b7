# shellcheck shell=bash
# Counts passed and failed tests over several steps, and ends with what the failed ones printed.

passed=0
failed=0
failed_steps=()
excerpts=
recap_heading='==> Repeated from the steps that failed'

# The gist of a failed step's log. That of a step with steps of its own is at its end already.
excerpt() {
	local step=$1 log=$2 lines
	if grep -aqxF "$recap_heading" "$log"; then
		tac "$log" | sed -n "0,/^$recap_heading\$/p" | tac | grep -aE '^(--- |  \| )'
		return
	fi
	mapfile -t lines < <(grep -avE '^ok [0-9]|\.\.\. ok |^\s*$' "$log" | cut -c1-200)
	((${#lines[@]} <= 24)) || lines=("${lines[@]:0:12}" ... "${lines[@]: -12}")
	echo "--- $step"
	printf '  | %s\n' "${lines[@]}"
}

# Adds a step's counts. A step that exits with an error, or that ran no test, has failed whatever
# it counted.
tally() {
	local step=$1 log=$2 status=$3 step_passed=$4 step_failed=$5
	if ((step_failed == 0 && (status != 0 || step_passed == 0))); then
		step_failed=1
	fi
	passed=$((passed + step_passed))
	failed=$((failed + step_failed))
	((step_failed > 0)) || return 0
	failed_steps+=("$step")
	excerpts+=$(excerpt "$step" "$log")$'\n'
}

new_log() {
	mktemp -p "${scratch:?}" log.XXXXXX
}

# Runs a command as one test.
check() {
	local step=$1 log status=0
	shift
	say "$step"
	log=$(new_log)
	"$@" 2>&1 | tee "$log" || status=$?
	tally "$step" "$log" "$status" $((status == 0)) 0
}

# Adds the counts of a step that printed its own "N passed, N failed".
tally_counted() {
	local step=$1 log=$2 status=$3 counts
	read -ra counts < <(sed -nE 's/^([0-9]+) passed, ([0-9]+) failed$/\1 \2/p' "$log" | tail -n 1) ||
		counts=(0 0)
	tally "$step" "$log" "$status" "${counts[@]}"
}

# Runs such a step.
check_counted() {
	local step=$1 log status=0
	shift
	say "$step"
	log=$(new_log)
	"$@" 2>&1 | tee "$log" || status=$?
	tally_counted "$step" "$log" "$status"
}

# Prints the closing line, and fails if anything did. A long run's reader may see only its tail.
finish() {
	if ((failed > 0)); then
		echo "$recap_heading"
		sed -n 1,130p <<<"${excerpts%$'\n'}"
		printf 'FAILED: %s\n' "${failed_steps[@]}"
	fi
	echo "$passed passed, $failed failed"
	((failed == 0))
}
