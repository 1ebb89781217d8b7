# shellcheck shell=bash
# What every tool starts with: strict mode, a clean environment, messages and a scratch directory.

set -euo pipefail
umask 022
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
top=$PWD

# PGHOST and the like must never lead a tool to the caller's own server.
for variable in "${!PG@}"; do
	[[ $variable == PG_CONFIG ]] || unset "$variable"
done
# The calling make's flags are not meant for the builds that the tools start.
unset variable MAKEFLAGS MAKELEVEL MFLAGS DESTDIR LANGUAGE
export LC_ALL=C.UTF-8

say() {
	printf '==> %s\n' "$*" >&2
}

die() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

# Shows a command's output only if it fails.
quietly() {
	local output status=0
	output=$("$@" 2>&1 </dev/null) || status=$?
	((status == 0)) || printf '%s\n' "$output" >&2
	return "$status"
}

exit_actions=()

# Runs a function when the script ends, however it ends. The last one added runs first.
on_exit() {
	exit_actions=("$1" "${exit_actions[@]}")
}

run_exit_actions() {
	local action
	trap '' INT TERM HUP PIPE
	for action in "${exit_actions[@]}"; do
		"$action" || true
	done
}

trap run_exit_actions EXIT
trap 'exit 130' INT

# Sets $scratch to a directory that lasts until the script ends. It is outside the checkout, which
# the server's user may be unable to read, and its path suits sockets and PostgreSQL's makefiles.
make_scratch() {
	local parent=/tmp
	if [[ ${TMPDIR:-} =~ ^/[[:alnum:]_./-]{1,30}$ ]] && is_open_to_all "$TMPDIR"; then
		parent=$TMPDIR
	fi
	scratch=$(mktemp -d "$parent/flake.XXXXXX")
	on_exit remove_scratch
	chmod 755 "$scratch"
}

remove_scratch() {
	cd "$top" && rm -rf "$scratch"
}

is_open_to_all() {
	local directory
	directory=$(realpath -eq "$1") || return
	while [[ $directory != / ]]; do
		[[ $(stat -c %A "$directory") == *[xt] ]] || return
		directory=$(dirname "$directory")
	done
}

# Sets $cache to a directory like $scratch that lasts between runs.
make_cache() {
	cache=/var/tmp/flake-$EUID
	mkdir -p "$cache"
	[[ -O $cache && ! -L $cache ]] || die "$cache belongs to another user; have it removed"
}
