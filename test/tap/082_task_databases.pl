# Tasks in several databases, and in databases that are dumped, copied, upgraded and dropped.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTasks;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

# Besides the launcher's, three workers for four supervisors and their statements.
my $node = start_node('main',
	conf => $PRELOAD . "max_worker_processes = 4\nmax_logical_replication_workers = 0");
my @databases = qw(one two three four);

$node->safe_psql('postgres', 'CREATE ROLE keeper LOGIN CREATEDB IN ROLE flake_scheduler');
for my $database (@databases)
{
	$node->safe_psql('postgres', "CREATE DATABASE $database OWNER keeper");
	$node->safe_psql(
		$database, "CREATE EXTENSION flake; SET ROLE keeper; $LOG_TABLE;" . q{
		SELECT flake.create_task('beat', $$INSERT INTO log VALUES ('beat')$$, '1 second');
		SELECT flake.create_task('echo', $$INSERT INTO log VALUES ('echo')$$, after => '{beat}');
		SELECT flake.resume_task('beat')});
}
$node->restart;
for my $database (@databases)
{
	eventually(
		$node,
		q{count(*) > 0 FROM flake.task_history
		WHERE name = 'public.echo' AND state = 'succeeded' AND started_at > pg_postmaster_start_time()},
		"database $database is served after a restart",
		$database);
}
$node->safe_psql($_, q{SELECT flake.suspend_task('beat')}) for @databases;
$node->append_conf('postgresql.conf', 'max_worker_processes = 16');
$node->restart;

# A copy of a database is suspended, and does not finish the original's runs.
$node->safe_psql(
	'one', q{
	CREATE SEQUENCE tries;
	SELECT flake.create_task('failing', $$SELECT nextval('tries') / 0$$, retries => 1000);
	SELECT flake.resume_task('beat'), flake.execute_task('failing'), flake.execute_task('failing')});
await($node, 'is_called FROM tries', 'one');
$node->safe_psql('postgres', 'CREATE DATABASE copy TEMPLATE one');
my $tries = $node->safe_psql('copy', 'SELECT last_value FROM tries');
is($node->safe_psql('copy', q{SELECT DISTINCT state, next_run_at, is_running FROM flake.tasks}),
	'suspended||f', 'a copy is suspended');
is($node->safe_psql('copy', q{SELECT flake.wait(flake.submit('SELECT'), '0')}), 'queued', 'it is put to work');
await($node, $NO_RUN, 'copy');
is( $node->safe_psql(
		'copy', q{SELECT last_value, count(*) > 0 FROM tries, flake.task_history WHERE error ~ 'a copy of' GROUP BY 1}),
	"$tries|t",
	'and cancels the runs that it has inherited');
my $beats = $node->safe_psql('one', 'DROP PROCEDURE failing; SELECT count(*) FROM log');
eventually($node, "count(*) > $beats FROM log", 'the original goes on', 'one');

# A dump restores without preloading, suspended. Parents may have namesakes, and come later by name.
$node->safe_psql(
	'one', q{
	SELECT flake.suspend_task('beat');
	SET ROLE keeper;
	CREATE SCHEMA "Odd one";
	CREATE FUNCTION echo(int) RETURNS int RETURN 1;
	SELECT flake.create_task('"Odd one"."a.b"', E'INSERT INTO public.log VALUES (''\\\\'')', condition => 'true -- yes',
		after => '{echo, beat}', retries => 7, suspend_after => 0, timeout => NULL);
	SELECT flake.resume_task(flake.create_task('rare', 'SELECT', '0 0 29 2 *', 'Asia/Tokyo', timeout => '1 day 2.5 s'));
	SELECT set_config('search_path', '', false);
	SELECT flake.create_task('public.pathless', 'SELECT');
	REVOKE ALL ON PROCEDURE public.rare FROM PUBLIC});
my $DEFINITIONS = q{SELECT name, owner, schedule, timezone, after, root, condition, command, retries, suspend_after,
	timeout, problem, proconfig[2:], proacl FROM flake.tasks JOIN pg_proc ON oid = task ORDER BY name};
my $definitions = $node->safe_psql('one', $DEFINITIONS);
my $dump = $node->basedir . '/one.dump';
my $plain = start_node('plain');
$plain->safe_psql('postgres', 'CREATE ROLE keeper IN ROLE flake_scheduler; CREATE DATABASE one');
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'one' ], 'pg_dump succeeds');
$plain->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'one', $dump ], 'and pg_restore');
is($plain->safe_psql('one', $DEFINITIONS), $definitions, 'the definitions are restored');
is($plain->safe_psql('one', 'SELECT DISTINCT state, next_run_at FROM flake.tasks'),
	'suspended|', 'all are suspended');
$plain->psql('one', q{TRUNCATE log; SELECT flake.resume_task('beat'), flake.execute_task('beat')});
await($plain, $NO_RUN, 'one');
is($plain->safe_psql('one', 'SELECT array_agg(what ORDER BY length(what), what) FROM log'),
	'{"\\\\",beat,echo}', 'and the graph runs');
$plain->stop;

# Dropping a database or the extension ends what runs there.
my %drops = (
	two => [ 'postgres', 'SET ROLE keeper; DROP DATABASE two' ],
	three => [ 'postgres', 'SET ROLE keeper; DROP DATABASE three WITH (FORCE)' ],
	four => [ 'four', 'DROP EXTENSION flake CASCADE' ]);
for my $database (sort keys %drops)
{
	$node->safe_psql(
		$database, q{SET ROLE keeper;
		SELECT flake.resume_task('beat'), flake.execute_task(flake.create_task('endless', 'SELECT pg_sleep(600)'))});
	await($node, "count(*) = 1 FROM pg_stat_activity WHERE datname = '$database' AND wait_event = 'PgSleep'");
	is($node->psql(@{ $drops{$database} }), 0, $drops{$database}[1]);
}
eventually(
	$node,
	q{count(*) = 0 FROM pg_stat_activity WHERE datname IN ('two', 'three', 'four')},
	'none of them has a process left');
is($node->safe_psql('four', 'CREATE EXTENSION flake; SELECT count(*) FROM flake.tasks'),
	0, 'the tasks have gone with the extension');

# pg_upgrade keeps the state, though it gives each procedure a new id. A copy does not get it.
$node->safe_psql(
	'one',
	'SET ROLE keeper;' . $node->safe_psql('one', q{SELECT replace(pg_get_functiondef('rare'::regproc), 'rare', 'also_rare')}));
$node->safe_psql('one', q{SELECT flake.resume_task('beat')});
my $STATES = q{SELECT name, state, (SELECT count(*) > 0 FROM flake.task_history h WHERE h.task = t.task)
	FROM flake.tasks t WHERE name !~ 'Odd' ORDER BY name};
my $states = $node->safe_psql('one', $STATES);
$node->safe_psql('postgres', 'DROP DATABASE copy; DROP DATABASE four');
$node->stop;
my $new = PostgreSQL::Test::Cluster->new('new');
$new->init;
$new->append_conf('postgresql.conf', $PRELOAD);
command_ok(
	[
		'pg_upgrade', '--no-sync',
		'--old-bindir' => $node->config_data('--bindir'),
		'--old-datadir' => $node->data_dir,
		'--old-port' => $node->port,
		'--new-datadir' => $new->data_dir,
		'--new-port' => $new->port,
		'--socketdir' => $new->host
	],
	'pg_upgrade succeeds');
$new->start;
is($new->safe_psql('one', $STATES), $states, 'the states and the history are as before');
eventually(
	$new,
	q{count(*) > 0 FROM flake.task_history
	WHERE name ~ 'Odd' AND state = 'succeeded' AND started_at > pg_postmaster_start_time()},
	'and the graph goes on firing', 'one');

$new->stop;
done_testing();
