# shellcheck shell=bash
# Runs suites with flake built under AddressSanitizer and UBSan: SANITIZE=1. See docs/development.md.

# A process goes on after a report, so that one run shows them all.
sanitizers='-fsanitize=address,undefined,float-cast-overflow -fsanitize-recover=all'
sanitizers+=' -fno-omit-frame-pointer -w'

# Adds to $make_arguments what links the allocators of test/sanitize/ in the place of the real ones.
build_allocators() {
	local objects=(test/sanitize/contexts.o test/sanitize/pieces.o) wraps
	wraps=$(grep -ohP '^__wrap_\K\w+' test/sanitize/*.c | sed 's/^/-Wl,--wrap=/' | xargs)
	make_in_build OPTIMIZE='-O2 -g1' "${objects[@]}" || return
	make_arguments+=("LDFLAGS_SL=${objects[*]/#/${top:?}/${build:?}/} $wraps")
}

# The runtime must be in the server from its start, so the staged "postgres" becomes a script.
preload_sanitizers() {
	local server library=${scratch:?}/flake_sanitize.so compiler
	read -ra compiler <<<"${CC:-gcc}"
	server=$(command -v postgres)
	reports=$scratch/sanitizer-reports
	make_server_directory "$reports"
	"${compiler[@]}" -shared -fPIC -o "$library" test/sanitize/reports.c test/fuzz/early.c \
		-Wl,-z,initfirst -lubsan
	mv "$server" "$server-plain"
	# PostgreSQL frees little before it exits, and measures its stack by the addresses of locals.
	# A test's own library goes first, so that it can make malloc fail.
	cat >"$server" <<-SCRIPT
		#!/usr/bin/env bash
		export LD_PRELOAD="\${LD_PRELOAD:-} $("${compiler[@]}" -print-file-name=libasan.so) $library"
		export ASAN_OPTIONS=log_path=$reports/process:halt_on_error=0:detect_leaks=0
		ASAN_OPTIONS+=:detect_stack_use_after_return=0:allocator_may_return_null=1:verify_asan_link_order=0
		ASAN_OPTIONS+=:quarantine_size_mb=16:malloc_context_size=8:${ASAN_OPTIONS:-}
		export UBSAN_OPTIONS=log_path=$reports/undefined
		exec -a "\$0" "$server-plain" "\$@"
	SCRIPT
	chmod 755 "$server"
}

# Every process of every server writes its reports to a file, whether or not a test notices.
list_sanitizer_reports() {
	local kept=$build/sanitizer-reports
	rm -rf "$kept"
	cp -r "$reports" "$kept"
	grep -rqE 'SUMMARY: |ERROR: |CHECK failed' "$kept" || return 0
	grep -rhE 'SUMMARY: |CHECK failed' "$kept" | sort | uniq -c | sort -rn
	echo "The reports are in $kept"
	return 1
}
