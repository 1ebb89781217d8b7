# Detached statements through restarts, on a standby, and when workers are short.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeDetached;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_service('main', '', allows_streaming => 1);

sub restart_with
{
	$node->append_conf('postgresql.conf', join "\n", @_);
	$node->restart;
	return;
}

my $unfinished = "FROM flake.statements WHERE state <> 'succeeded'";

for my $library ('', 'flake')
{
	restart_with("shared_preload_libraries = '$library'", 'flake.detached_workers = 1');
	for my $mode ('fast', 'immediate')
	{
		my $tag = "$mode $library";
		my ($running) = submit_held($tag);
		my $queued = submit("SELECT act('queued $tag')");

		$node->stop($mode);
		$node->start;
		open_gate();
		if ($library)
		{
			eventually("count(*) = 0 $unfinished", "after a $mode stop, the launcher resumes work");
		}
		else
		{
			is(sql("SELECT count(*) $unfinished"), 2, "after a $mode stop, work needs a caller");
		}
		is(finish($running), 'succeeded|2', 'the running statement is retried');
		is(finish($queued), 'succeeded|1', 'the queued one runs');
		is(effects($tag) . effects("queued $tag"), '11', 'each takes effect once');
	}
}

my ($first) = submit_held('limit');
my @rest = map { submit(q{SELECT act('limit')}) } 1 .. 3;
my $states = "string_agg(state, ' ' ORDER BY submitted_at) $unfinished";
is(sql("SELECT $states"), 'running queued queued queued', 'flake.detached_workers is a limit');
configure(detached_workers => 3);
eventually("(SELECT $states) = 'running running running queued'",
	'which can be raised, for the oldest first');

# A standby
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
use_node($standby);
like(sql(q{SELECT outcome('SELECT flake.submit('''')')}), qr/^25006 /, 'a standby refuses to submit');
like(sql("SELECT outcome('SELECT flake.cancel($first)')"), qr/^25006 /, 'and to cancel');
is(sql("SELECT flake.wait($first, '10 ms')"), 'running', 'it knows what runs');
is(sql("SELECT state FROM flake.anchors WHERE statement_id = $first"), 'held', 'and who holds it');
is(sql('SELECT stuck_recoveries FROM flake.anchor_stats'), 0, 'which is no stuck recovery');
$node->safe_psql('postgres', 'DELETE FROM closed_gate');
is(finish($_), 'succeeded|1', 'it waits for the primary') for $first, @rest;
is(sql("SELECT flake.result($first)"), '{"act": ""}', 'and has the result');
is(sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'flake%'"),
	0, 'without a worker of its own');
$standby->stop;
use_node($node);

# Three databases want a supervisor and a runner each, and there are two workers for all that.
my @databases = qw(one two three);
for my $name (@databases)
{
	sql("CREATE DATABASE $name");
	local $FlakeSql::DATABASE = $name;
	prepare_database();
}
for my $library ('', 'flake')
{
	restart_with(
		"shared_preload_libraries = '$library'",
		'max_logical_replication_workers = 0',
		'max_worker_processes = ' . ($library ? 3 : 2),
		'flake.detached_workers = 0');
	for my $name (@databases)
	{
		local $FlakeSql::DATABASE = $name;
		sql("SELECT flake.submit('SELECT act(''few $library'')') FROM generate_series(1, 3)");
	}
	await("count(*) = 2 $SUPERVISORS");
	configure(detached_workers => 3);
	for my $name (@databases)
	{
		local $FlakeSql::DATABASE = $name;
		eventually("count(*) = 0 $unfinished", "database $name gets its turn, preloading '$library'");
		is(scalar(() = effects("few $library")), 3, 'for each statement once');
	}
}

$node->stop;
done_testing();
