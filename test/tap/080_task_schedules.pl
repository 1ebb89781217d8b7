# Schedules fire by flake's clock, once for each tick, and leave no process in between.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql qw(use_node sql);
use FlakeTasks;
use FlakeTest;
use Test::More;

my $node = start_node('main', conf => $PRELOAD . "timezone = 'UTC'\nmax_prepared_transactions = 1");
use_node($node);

sub history
{
	my ($task) = @_;

	return sql(
		qq{SELECT string_agg(to_char(scheduled_at, 'MM-DD HH24:MI ') || state, ', ' ORDER BY scheduled_at)
		FROM flake.task_history WHERE task = '$task'::regproc});
}

# Sets the clock, and returns the task's next tick once it has dealt with those up to then.
sub tick
{
	my ($task, $time) = @_;
	my $row = "FROM flake.tasks WHERE task = '$task'::regproc";

	set_clock($node, $time);
	await($node, "coalesce(next_run_at > '$time', true) AND NOT is_running $row");
	return sql("SELECT to_char(next_run_at, 'MM-DD HH24:MI') $row");
}

sql($LOG_TABLE);

# Daylight saving. In Berlin, 02:30 does not exist on 31 March, and comes twice on 27 October.
set_clock($node, '2030-03-30 12:00');
sql(q{SELECT flake.resume_task(flake.create_task('nightly', $$INSERT INTO log VALUES ('nightly')$$,
	'30 2 * * *', 'Europe/Berlin'))});
is(tick('nightly', '2030-03-30 23:00'), '03-31 01:00', 'a skipped time is due after the change');
is(tick('nightly', '2030-03-31 01:00'), '04-01 00:30', 'and the next in summer time');
is(history('nightly'), '03-31 01:00 succeeded', 'it has run');

is(tick('nightly', '2030-10-26 12:00'), '10-27 00:30', 'the schedule catches up');
await($node, q{min(scheduled_at) > '2030-04-01' FROM flake.task_history});
is(history('nightly'), '04-01 00:30 succeeded', 'missed ticks run once, and old history is purged');
is(tick('nightly', '2030-10-27 00:30'), '10-28 01:30', 'a repeated time is due only once');
is(tick('nightly', '2030-10-27 01:30'), '10-28 01:30', 'also when it comes again');
is(tick('nightly', '2030-10-27 00:00'), '10-28 01:30', 'or when the clock is set back');
is(sql('SELECT count(*) FROM log'), 3, 'each run has had its effect');

# The launcher starts a supervisor when the time has come. COMMIT PREPARED runs no code of flake's.
sql(q{BEGIN; SELECT flake.resume_task(flake.create_task('prepared', $$INSERT INTO log VALUES ('prepared')$$, '0 12 27 * *'));
	PREPARE TRANSACTION 'resume'});
eventually($node, $NO_SUPERVISOR, 'an idle database has no process');
sql(q{COMMIT PREPARED 'resume'});
$node->safe_psql('template1',
	q{CREATE EXTENSION flake; SELECT flake.debug_set_clock('2030-10-27 11:59:59.8')});
eventually($node, 'count(*) = 4 FROM log', 'its next tick fires, even of a task that was resumed in two phases');
sql('DROP PROCEDURE nightly, prepared; TRUNCATE log');

# A tick that finds any task of the graph running is skipped.
my $gate = $node->background_psql('postgres');
$gate->query_safe('SELECT pg_advisory_lock(1)');
set_clock($node, '2030-11-01 00:10');
sql(q{SELECT flake.create_task('hourly', $$INSERT INTO log VALUES ('root')$$, '@hourly');
	SELECT flake.create_task('child', 'SELECT pg_advisory_xact_lock(1)', after => '{hourly}', timeout => NULL);
	SELECT flake.resume_task('hourly')});
set_clock($node, '2030-11-01 01:00');
await($node, q{state = 'running' FROM flake.task_history WHERE task = 'child'::regproc});
set_clock($node, '2030-11-01 02:00');
await($node, q{count(*) = 1 FROM flake.task_history WHERE skipped_because ~ 'previous run'});
is(history('hourly'), '11-01 01:00 succeeded, 11-01 02:00 skipped', 'the tick is skipped');

# A run that outlasts the history keeps its rows, and ends though its root is suspended.
sql(q{SELECT flake.suspend_task('hourly')});
set_clock($node, '2030-11-20 00:00');
await($node, q{count(*) = 0 FROM flake.task_history WHERE state = 'skipped'});
$gate->query_safe('SELECT pg_advisory_unlock(1)');
await($node, $NO_RUN);
is(history('hourly') . ', ' . history('child'),
	'11-01 01:00 succeeded, 11-01 01:00 succeeded',
	'a long run ends, and a suspended task does not fire');
sql('DROP PROCEDURE child, hourly; TRUNCATE log');

# Tasks that fail, are spoiled or are locked do not hold up one that is sound.
sql(q{SELECT flake.resume_task(flake.create_task(name, command, '1 hour', condition => condition,
		suspend_after => 2, timeout => timeout::interval))
	FROM (VALUES ('failing', 'SELECT 1 / 0', NULL, NULL), ('slow', 'SELECT pg_sleep(600)', NULL, '1 ms'),
		('spoiled', 'SELECT', NULL, NULL), ('locked', 'SELECT', NULL, NULL), ('idle', 'SELECT 1 / 0', 'false', NULL),
		('sound', 'SELECT', NULL, NULL)) t (name, command, condition, timeout)});
sql(sql(q{SELECT replace(pg_get_functiondef('spoiled'::regproc), $$=> 'UTC'$$, $$=> 'Atlantis'$$)}));
$gate->query_safe('BEGIN; DROP PROCEDURE locked');
for my $hour (1 .. 3)
{
	my $time = "2030-11-20 0$hour:30";

	set_clock($node, $time);
	await($node,
		"count(*) = 0 FROM flake.tasks WHERE name !~ 'locked' AND (is_running OR next_run_at < '$time')");
}
is( sql(q{SELECT name, t.state, failures, count(h.state), min(h.state), min(error)
		FROM flake.tasks t LEFT JOIN flake.task_history h USING (name) GROUP BY 1, 2, 3 ORDER BY 1}),
	q{public.failing|suspended|2|2|failed|division by zero
public.idle|started|0|3|skipped|
public.locked|started|0|0||
public.slow|suspended|2|2|failed|canceling statement due to its timeout
public.sound|started|0|3|succeeded|
public.spoiled|suspended|0|1|failed|time zone "Atlantis" is not recognized},
	'each meets its own fate');
is( sql(q{SELECT max(scheduled_at) - min(scheduled_at) FROM flake.task_history WHERE name = 'public.sound'}),
	'02:00:00', 'an interval does not drift');
ok($node->log_contains(qr/task public.failing is suspended after 2 failed runs in a row/),
	'a suspension is logged');
$gate->query_safe('ROLLBACK');
eventually(
	$node,
	q{state = 'succeeded' FROM flake.task_history WHERE name = 'public.locked'},
	'the locked one fires afterwards');
sql('DROP PROCEDURE failing, slow, spoiled, locked, idle, sound');

# Two transactions cannot close a cycle between them.
sql(q{SELECT flake.create_task(name, 'SELECT') FROM unnest('{hen, egg}'::text[]) name});
$gate->query_safe(q{BEGIN; SELECT flake.create_task('hen', 'SELECT', after => '{egg}', replace => true)});
my $rival = $node->background_psql('postgres');
$rival->query_until(
	qr/begun/, q{\echo begun
	SELECT outcome($$SELECT flake.create_task('egg', 'SELECT', after => '{hen}', replace => true)$$) AS verdict \gset
});
await($node, q{count(*) = 1 FROM pg_locks WHERE NOT granted AND locktype = 'object'});
$gate->query_safe('COMMIT');
like($rival->query_safe(q{SELECT :'verdict'}), qr/^42P17 .* cycle/, 'the second is refused');
$_->quit for $gate, $rival;

$node->stop;
done_testing();
