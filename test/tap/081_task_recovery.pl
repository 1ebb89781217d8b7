# A graph goes on after a lost worker, a restart, a crash and a failover, and each task runs once.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTasks;
use FlakeTest;
use Test::More;

my $node = start_node('primary', conf => $PRELOAD, allows_streaming => 1);

sub sql { return $node->safe_psql('postgres', shift) }

my $EFFECTS = q{SELECT string_agg(what, ' ' ORDER BY what) FROM log};

sql(qq{$LOG_TABLE;} . q{
	CREATE TABLE gate ();
	CREATE PROCEDURE pass_gate() LANGUAGE plpgsql AS $$
	BEGIN
		WHILE NOT EXISTS (TABLE gate) LOOP
			PERFORM pg_sleep(0.02);
		END LOOP;
	END $$;
	SELECT flake.create_task('first', $$INSERT INTO log VALUES ('first')$$);
	SELECT flake.create_task('middle', $$INSERT INTO log VALUES ('middle'); CALL pass_gate()$$, after => '{first}');
	SELECT flake.create_task('last', $$INSERT INTO log VALUES ('last')$$, after => '{middle}');
	SELECT flake.create_task('commits', $$INSERT INTO log VALUES ('commits'); COMMIT; CALL pass_gate()$$,
		after => '{first}', retries => 3);
	SELECT flake.resume_task('first')});

# Runs the graph, and does the harm while two of its tasks are at the gate.
sub survives
{
	my ($name, $harm) = @_;
	my $run = sql(q{TRUNCATE log, gate; SELECT flake.execute_task('first')});

	await($node, "count(*) > 0 FROM log WHERE what = 'commits'");
	await($node, "count(*) = 2 FROM flake.task_history WHERE state = 'running'");
	$harm->();
	await($node, "state = 'failed' FROM flake.task_history WHERE run_id = $run AND name ~ 'commits'");
	sql('INSERT INTO gate DEFAULT VALUES');
	await($node, $NO_RUN);
	is(sql($EFFECTS), 'commits first last middle', "$name: each task has had its effect once");
	is( sql(qq{SELECT string_agg(concat_ws(' ', task, attempt, state, error ~ 'had committed'), ', ' ORDER BY name)
			FROM flake.task_history WHERE run_id = $run}),
		'commits 1 failed t, first 1 succeeded, last 1 succeeded, middle 1 succeeded',
		"$name: only the one that had committed has failed");
	return;
}

survives(
	'terminated workers',
	sub {
		sql(q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type LIKE 'flake %'});
	});
survives('a restart', sub { $node->restart });
survives('a crash', sub { $node->stop('immediate'); $node->start });

# Supervisors that are ended at any moment neither lose nor repeat a step or a tick.
sql(q{TRUNCATE log;
	SELECT flake.create_task('link' || i, format($$INSERT INTO log VALUES ('link%s')$$, i),
		after => CASE WHEN i > 1 THEN ARRAY['link' || i - 1, 'link' || i / 2] END) FROM generate_series(1, 20) i;
	SELECT flake.resume_task('link1'), flake.execute_task('link1')});
sql(q{SELECT setseed(0.81);
	DO $$
	BEGIN
		FOR i IN 1 .. 8 LOOP
			WHILE NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'flake supervisor')
				AND EXISTS (TABLE flake.task_run_catalog) LOOP
				PERFORM pg_sleep(0.002), pg_stat_clear_snapshot();
			END LOOP;
			PERFORM pg_sleep(random() * 0.03);
			PERFORM pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'flake supervisor';
			PERFORM pg_sleep(0.02), pg_stat_clear_snapshot();
		END LOOP;
	END $$});
await($node, $NO_RUN);
is(sql('SELECT count(*), count(DISTINCT what) FROM log'), '20|20', 'a chain outlives its supervisors');

# A standby fires nothing until it is promoted. It then also finishes what the primary began.
sql(q{CREATE TABLE beats (recovering boolean);
	SELECT flake.resume_task(flake.create_task('beat', 'INSERT INTO beats VALUES (pg_is_in_recovery())', '1 second'))});
$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
my $beats;
survives(
	'a failover',
	sub {
		await($standby, 'count(*) > 0 FROM beats');
		$node->wait_for_catchup($standby);
		$node->stop('immediate');
		$node = $standby;
		await($node, q{next_run_at < now() - '1 s'::interval FROM flake.tasks WHERE name = 'public.beat'});
		is(sql(q{SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'flake %'}),
			0, 'a standby has no process of flake, though a tick is due');
		like(sql(q{SELECT outcome($$SELECT flake.execute_task('beat')$$)}),
			qr/^25006/, 'nor does it execute a task');
		$beats = sql('SELECT count(*) FROM beats');
		$node->promote;
		await($node, "count(*) > $beats FROM beats");
		sql(q{SELECT flake.suspend_task('beat')});
	});
is( sql(q{SELECT count(*) = (SELECT count(*) FROM beats), count(*) = count(DISTINCT scheduled_at)
		FROM flake.task_history WHERE name = 'public.beat' AND state = 'succeeded'}),
	't|t', 'no tick has run twice');

# Without preloading, whoever waits starts the recovery.
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
survives(
	'a crash without preloading',
	sub {
		$node->stop('immediate');
		$node->start;
		sql(q{SELECT flake.wait(statement_id) FROM flake.task_history WHERE state = 'running' AND name ~ 'commits'});
	});
my (undef, undef, $warning) = $node->psql('postgres', q{SELECT flake.resume_task('beat')});
like($warning, qr/WARNING: .* does not fire.*HINT: .*shared_preload_libraries/s, 'resuming warns');
$beats = sql('SELECT count(*) FROM beats');
sql(q{SELECT flake.debug_set_clock(now() + '1 hour')});
survives('a graph without preloading',
	sub { sql(q{SELECT pg_terminate_backend(pid) FROM flake.statements WHERE state = 'running'}) });
is(sql('SELECT count(*) FROM beats'), $beats, 'and the schedule does not fire');

$node->stop;
done_testing();
