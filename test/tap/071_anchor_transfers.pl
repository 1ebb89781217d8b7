# Heartbeats, both transfers, and what the views show of them, for statements and compaction.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeDetached;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_service('main', 'deadlock_timeout = 20ms');

sub processes
{
	my ($log, $tag) = @_;
	my %pids = map { $_ => 1 } $log =~ /$tag acts in PID (\d+)/g;

	return scalar keys %pids;
}

configure(heartbeat_timeout => '2s');
my ($id, $pid) = submit_held('stopped');
my $views = qq{
	SELECT a.state, i.state, a.pid, a.transfers, s.stuck_recoveries
	FROM flake.anchors a JOIN flake.instances i USING (instance_id), flake.anchor_stats s
	WHERE statement_id = $id};
is(sql($views), "held|alive|$pid|0|0", 'the views show a running statement');
my @before = counters();
sql(q{SELECT flake.debug_set_fault('finalizing', 'stop')});
open_gate();
stopped_at('finalizing');
configure(heartbeat_timeout => '1h');
eventually('stuck_recoveries = 1 FROM flake.anchor_stats', 'a stopped one is a stuck recovery');
finish(submit('SELECT 1'));
is(sql($views), "blocked|blocked|$pid|0|1", 'it is blocked, and keeps its anchor');
is(counted(@before), 'transfers 0, claims 0, rejections 0', 'the supervisor leaves it alone');
kill 'CONT', $pid;
is(finish($id), 'succeeded|2', 'once it is gone, another instance takes over');
is(scalar(grep { $_ != $pid } effects('stopped')) . scalar(() = effects('stopped')),
	'11', 'and has the only effect');
is(counted(@before), 'transfers 1, claims 1, rejections 1', 'each counter has moved');
is(sql("SELECT state, died_at <= now() FROM flake.instances WHERE pid = $pid"),
	'dead|t', 'the first has a death record');
is(sql('SELECT transfer_ms > 0, stuck_recoveries FROM flake.anchor_stats'), 't|0', 'the signals');

# Two runners are started for one id.
new_log();
sql(q{SELECT flake.debug_set_fault('started', 'stop')});
$id = submit(q{SELECT act('twice')}, 'INSERT INTO closed_gate DEFAULT VALUES');
$pid = stopped_at('started');
sql("SELECT pg_terminate_backend(pid) $SUPERVISORS");
eventually("wait_event = 'PgSleep' $RUNNERS AND pid <> $pid",
	'the next supervisor starts a second runner');
kill 'CONT', $pid;
eventually("count(*) = 1 $RUNNERS", 'the first finds the anchor confirmed, and exits');
open_gate();
is(finish($id) . ' ' . processes(new_log(), 'twice'), 'succeeded|1 1', 'only one runs it');

# Only if the machine itself stands still may an attempt be lost, so one of many must last.
configure(heartbeat_timeout => '200ms');
$id = sql(q{
	SELECT flake.submit($$DO 'DECLARE stop timestamptz := clock_timestamp() + ''2 s'';
		BEGIN WHILE clock_timestamp() < stop LOOP PERFORM factorial(5000); END LOOP; END'$$, 20)});
like(finish($id), qr/^succeeded/, 'a busy statement outlasts ten heartbeat timeouts');
configure(heartbeat_timeout => '1h');

sql("CREATE TABLE $_ USING flake AS SELECT 0 AS n") for 'one', 'two';
my $both = 'SELECT one.n, two.n FROM one, two';
my $rival = $node->background_psql('postgres');
my $waits = "wait_event_type = 'Lock' $RUNNERS";

# The rival never looks for a deadlock, and the runner does so when it closes the circle.
$rival->query_safe("SET deadlock_timeout = '1h'; BEGIN; UPDATE two SET n = n + 10");
$id = submit(
	q{UPDATE one SET n = n + 1; SELECT act('deadlock');
	UPDATE two SET n = n + 1}, 'INSERT INTO closed_gate DEFAULT VALUES');
await("wait_event = 'PgSleep' $RUNNERS");
$rival->query_until(qr/sent/, "\\echo sent\nUPDATE one SET n = n + 10; COMMIT;\n");
await('count(*) > 0 FROM pg_locks WHERE NOT granted');
open_gate();
like(finish($id), qr/^succeeded\|[2-4]/, 'a deadlock is retried');
my $log = new_log();
like($log, qr/ERROR:  deadlock detected/, 'a real one');
cmp_ok(processes($log, 'deadlock'), '>', 1, 'by another process');
is(sql($both), '11|11', 'with one effect');

$rival->query_safe('BEGIN; UPDATE one SET n = n + 10');
$id = submit(q{SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT act('serial');
	UPDATE one SET n = n + 1});
await($waits);
$rival->query_safe('COMMIT');
is(finish($id), 'succeeded|2', 'a serialization failure is retried');
$log = new_log();
like($log, qr/ERROR:  could not serialize access/, 'a real one');
is(processes($log, 'serial'), 2, 'by another process');
is(sql($both), '22|11', 'with one effect');

# No signal can reach it while the supervisor stands still, so this is the commit's own check.
sql(q{CREATE PROCEDURE in_steps() LANGUAGE plpgsql AS $$
	BEGIN COMMIT; PERFORM act('step'); COMMIT; END $$;
	INSERT INTO closed_gate DEFAULT VALUES});
$id = submit('CALL in_steps()');
await("wait_event = 'PgSleep' $RUNNERS");
await("wait_event = 'Extension' $SUPERVISORS");
my $supervisor = sql("SELECT pid $SUPERVISORS");
sql(q{SELECT flake.debug_set_fault('recording_death', 'stop'),
	flake.debug_set_fault('confirmed', 'terminate')});
my $other = submit('SELECT 1');
stopped_at('recording_death');
sql("SELECT flake.cancel($id)");
open_gate();
await("count(*) = 0 $RUNNERS");
kill 'CONT', $supervisor;
is(finish($id) . ' ' . effects('step'), 'cancelled|1 0', 'a cancelled body commits no further step');
finish($other);

# Compaction. Only a table with autovacuum gets a retry.
create_twins($node, 't');
insert_twins($node, 't', 1, 20000);
sql(twins_sql('t', 'DELETE FROM TWIN WHERE id > 100'));
$node->append_conf('postgresql.conf', "autovacuum = on\nautovacuum_naptime = 1h\nflake.retention = 0");
$node->reload;
await("current_setting('autovacuum')::boolean");
my $compaction = "FROM flake.anchors WHERE kind = 'compaction' AND relation = 't'::regclass";

my $stop = q{SELECT flake.debug_set_fault('compacting', 'stop')};
my $upkeep = "FROM pg_stat_activity WHERE backend_type = 'flake upkeep'";

for my $deaths (2, 1)
{
	my $size = sql("SELECT pg_relation_size('t')");

	@before = counters();
	new_log();
	sql($stop);
	my ($vacuum) = begin_endless($node, 'VACUUM t');
	for my $transfers (0, 1)
	{
		$pid = stopped_at('compacting');
		is(sql("SELECT state, pid, transfers $compaction"),
			"held|$pid|$transfers", "a compaction holds its anchor, after $transfers transfers");
		new_log();
		sql("$stop, flake.debug_set_fault('claiming', 'stop')") if $transfers == 0;
		kill 'TERM', $pid if $transfers < $deaths;
		kill 'CONT', $pid;

		# The retry would give way to the VACUUM.
		next if $transfers > 0;
		$vacuum->finish;
		kill 'CONT', stopped_at('claiming');
	}
	no_anchor_is_left();
	finish(submit('SELECT 1'));
	await("count(*) = 0 $upkeep");
	is(sql("SELECT pg_relation_size('t') < $size / 5"),
		$deaths == 1 ? 't' : 'f', 'one retry finishes the work, and there is no second');
	is(counted(@before), "transfers 0, claims $deaths, rejections 0", 'each death is claimed');
}
same_as_heap($node, 't', 'the rows are unchanged');

no_anchor_is_left();
$rival->quit;
$node->stop;
done_testing();
