# shellcheck shell=bash
# Counts passed and failed tests over several steps.

passed=0
failed=0
failed_steps=()

# Adds a step's counts. A step that exits with an error, or that ran no test, has failed whatever
# it counted.
tally() {
	local step=$1 status=$2 step_passed=$3 step_failed=$4
	if ((step_failed == 0 && (status != 0 || step_passed == 0))); then
		step_failed=1
	fi
	passed=$((passed + step_passed))
	failed=$((failed + step_failed))
	((step_failed == 0)) || failed_steps+=("$step")
}

# Runs a command as one test.
check() {
	local step=$1 status=0
	shift
	say "$step"
	"$@" || status=$?
	tally "$step" "$status" $((status == 0)) 0
}

# Runs a command that prints its own "N passed, N failed", and adds that.
check_counted() {
	local step=$1 log status=0 counts
	shift
	say "$step"
	log=$(mktemp -p "${scratch:?}")
	"$@" | tee "$log" || status=$?
	read -ra counts < <(sed -nE 's/^([0-9]+) passed, ([0-9]+) failed$/\1 \2/p' "$log" | tail -n 1) ||
		counts=(0 0)
	tally "$step" "$status" "${counts[@]}"
}

# Prints the closing line, and fails if anything did.
finish() {
	((failed == 0)) || printf 'FAILED: %s\n' "${failed_steps[@]}"
	echo "$passed passed, $failed failed"
	((failed == 0))
}
