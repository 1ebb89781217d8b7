# Detached queries: parallel workers, their role's rights, large results, and expiry.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeDetached;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_service(
	'main', q{
	shared_preload_libraries = 'flake'
	shared_buffers = 1MB
	parallel_setup_cost = 0
	parallel_tuple_cost = 0
	min_parallel_table_scan_size = 0
	parallel_leader_participation = off});

sub result
{
	my ($command, $role) = @_;
	my $id = submit($command, 'SET ROLE ' . ($role // 'NONE'));

	return finish($id) =~ /^succeeded/
	  ? sql("SELECT flake.result($id)")
	  : sql("SELECT sqlstate FROM flake.statements WHERE statement_id = $id");
}

my $superuser = sql('SELECT session_user');
sql(qq{
	CREATE ROLE other;
	CREATE ROLE plain NOLOGIN NOINHERIT IN ROLE flake_scheduler, other;
	ALTER ROLE plain SET role = other;
	ALTER ROLE plain SET session_authorization = "$superuser";
	CREATE TABLE numbers USING heap AS SELECT generate_series(1, 1000) n;
	CREATE TABLE columns USING flake AS SELECT generate_series(1, 300000) n;
	CREATE TABLE secret AS SELECT 1 n;
	GRANT SELECT ON numbers, columns TO plain;
	CREATE FUNCTION identity(leader int) RETURNS text PARALLEL SAFE LANGUAGE plpgsql AS \$\$
	BEGIN
		RETURN concat_ws(' ', CASE leader WHEN pg_backend_pid() THEN 'leader' ELSE 'worker' END,
			current_user, session_user, current_setting('role'), current_setting('is_superuser'));
	END \$\$;
	CREATE FUNCTION peek() RETURNS int PARALLEL SAFE LANGUAGE plpgsql AS
		'BEGIN RETURN (SELECT n FROM secret); END';
	CREATE FUNCTION become(name text, value text) RETURNS text PARALLEL SAFE LANGUAGE plpgsql AS
		'BEGIN RETURN set_config(name, value, true); END'});

my $identities = 'SELECT DISTINCT identity((SELECT pg_backend_pid()) + 0 * n) AS i FROM numbers';
is(result($identities, 'plain'), '{"i": "worker plain plain none off"}',
	'the parallel workers of a role without LOGIN are that role');
is( result('RESET ROLE; RESET SESSION AUTHORIZATION; SELECT identity(pg_backend_pid()) AS i', 'plain'),
	'{"i": "leader plain plain none off"}',
	'as is their leader, whatever the role\'s settings say');
is(result('SELECT sum(n) FROM columns', 'plain'), '{"sum": 45000150000}', 'it reads flake tables');
like(result('EXPLAIN ANALYZE SELECT sum(n) FROM columns', 'plain'),
	qr/Workers Launched: [1-9]/, 'with workers');
is(result($_, 'plain'), '42501', "it is refused: $_")
  for 'TABLE secret', 'SELECT peek() FROM numbers', "SET ROLE \"$superuser\"",
  "SET SESSION AUTHORIZATION \"$superuser\"", 'SET SESSION AUTHORIZATION other';
is(result("SELECT become('$_', '$superuser') FROM numbers", 'plain'),
	'25000', "its workers cannot set $_")
  for 'role', 'session_authorization';

sql(q{CREATE FUNCTION linger() RETURNS int PARALLEL SAFE LANGUAGE plpgsql AS
	'BEGIN PERFORM pg_sleep(600) FROM closed_gate; RETURN 1; END'});
my $id = submit('SELECT sum(linger()) FROM numbers', 'INSERT INTO closed_gate DEFAULT VALUES');
my $sleepers = "FROM pg_stat_activity WHERE backend_type = 'parallel worker' AND wait_event = 'PgSleep'";
await("count(*) > 0 $sleepers");
open_gate();
sql("SELECT pg_terminate_backend(min(pid)) $sleepers");
is(finish($id), 'succeeded|2', 'the loss of a parallel worker is retried');

# 160 MB, of which neither the runner nor the reader may hold more than a part.
# The sanitizers add their shadow memory, and hold freed blocks back.
my $most_megabytes = $ENV{SANITIZE} ? 120 : 80;

sub peak_megabytes
{
	my ($pid) = @_;

	return (slurp_file("/proc/$pid/status") =~ /^VmHWM:\s*(\d+) kB/m)[0] / 1024;
}

new_log();
sql(q{SELECT flake.debug_set_fault('finalized', 'stop')});
$id = submit(q{SELECT n, repeat('x', 8000) AS s FROM generate_series(1, 20000) n});
my $pid = stopped_at('finalized');
cmp_ok(peak_megabytes($pid), '<', $most_megabytes, 'a large result is stored in bounded memory');
kill 'CONT', $pid;
finish($id);
my $reader = $node->background_psql('postgres');
is($reader->query_safe("SELECT count(*), sum(length(r ->> 's')) FROM flake.result($id) r"),
	'20000|160000000', 'it is all there');
cmp_ok(peak_megabytes($reader->query_safe('SELECT pg_backend_pid()')),
	'<', $most_megabytes, 'and is read in bounded memory');
$reader->quit;

sub move_clock
{
	my ($interval) = @_;

	sql("SELECT flake.debug_set_clock(now() + '$interval')");
	finish(submit(''));
	return;
}

my $rows = "SELECT outcome('SELECT count(*) FROM flake.result($id)')";
move_clock('23 hours');
is(sql($rows), 20000, 'a result is kept for a day');
move_clock('25 hours');
like(sql($rows), qr/^55000 .* has expired/, 'and no longer');
move_clock('27 hours');
eventually('count(*) = 0 FROM flake.result_catalog', 'its storage is freed');
move_clock('167 hours');
is(sql("SELECT flake.wait($id)"), 'succeeded', 'a statement is known for a week');
move_clock('171 hours');
eventually("count(*) = 0 FROM flake.$_ WHERE statement_id = $id", "and then leaves flake.$_")
  for 'statements', 'query_history';
like(sql($rows), qr/^42704 /, 'and is unknown');

$node->stop;
done_testing();
