# shellcheck shell=bash
# Runs steps side by side, since most tests keep only one core busy. Needs tally.sh.

most_jobs=${JOBS:-$(nproc)}
[[ $most_jobs =~ ^[1-9][0-9]{0,3}$ ]] || die "JOBS must be a number from 1 to 9999, not \"$most_jobs\""

# By process id.
declare -A job_names=() job_logs=()

# shellcheck disable=SC2034
run_job() (
	passed=0 failed=0 failed_steps=() excerpts='' SECONDS=0
	"${@:2}"
	say "$1 took $SECONDS s"
	finish
)

# start_job NAME FUNCTION [ARGUMENT...] runs a function that tallies, as soon as there is room. It
# has no terminal, and its output is shown when it has ended.
start_job() {
	local log
	while ((${#job_names[@]} >= most_jobs)); do
		finish_a_job
	done
	log=$(new_log)
	# This gives it a process group, by which all of it can be stopped.
	set -m
	run_job "$@" &>"$log" </dev/null &
	set +m
	job_names[$!]=$1
	job_logs[$!]=$log
}

# Sets $ended to a job that has ended. "wait -n" does not see those that did so before its call.
await_a_job() {
	while true; do
		for ended in "${!job_names[@]}"; do
			kill -0 "$ended" 2>/dev/null || return 0
		done
		wait -n || true
	done
}

# One that did not get as far as its closing line has failed.
finish_a_job() {
	local ended log status=0
	await_a_job
	log=${job_logs[$ended]}
	[[ $(tail -n 1 "$log") == *' passed, '*' failed' ]] || status=1
	sed '$ { /^[0-9]* passed, 0 failed$/d }' "$log"
	tally_counted "${job_names[$ended]}" "$log" "$status"
	unset "job_names[$ended]"
}

finish_jobs() {
	while ((${#job_names[@]} > 0)); do
		finish_a_job
	done
}

stop_jobs() {
	local pid
	for pid in "${!job_names[@]}"; do
		kill -- "-$pid" 2>/dev/null || true
	done
	wait
}
