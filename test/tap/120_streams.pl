# Streams without preloading, after a crash, on a standby, through pg_dump, and over 14 days.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('primary', allows_streaming => 1,
	conf => "flake.retention = 0\nmax_prepared_transactions = 1");

# Each call has a connection of its own, so its first statement loads the library.
sub sql
{
	my ($query, $on, $database) = @_;
	return ($on // $node)->safe_psql($database // 'postgres', $query);
}

sub failure
{
	my ($query, $on, $database) = @_;
	return (($on // $node)->psql($database // 'postgres', $query))[2];
}

sql(
	q{
	CREATE TABLE parted (k int) PARTITION BY RANGE (k);
	CREATE TABLE part PARTITION OF parted DEFAULT USING flake;
	CREATE VIEW staged AS SELECT k, md5(k::text) FROM parted;
	CREATE TABLE sink (k bigint) USING heap;
	SELECT flake.create_stream('s', 'parted'), flake.create_stream('a', 'staged', true);
	CREATE FUNCTION unread() RETURNS bigint LANGUAGE plpgsql STABLE
		AS 'BEGIN RETURN (SELECT count(*) FROM s); END';
	CREATE FUNCTION inlined() RETURNS SETOF int LANGUAGE sql STABLE AS 'SELECT k FROM s'});

for my $case (
	[ 'INSERT INTO sink SELECT k FROM s', 0 ],
	[ 'INSERT INTO sink SELECT k FROM s WHERE false', 0 ],
	[ 'INSERT INTO sink SELECT unread()', 0 ],
	[ 'INSERT INTO sink SELECT * FROM inlined()', 0 ],
	[ 'INSERT INTO sink SELECT * FROM inlined() WHERE false', 0 ],
	[ 'CREATE TEMP TABLE x AS SELECT unread()', 0 ],
	[ q{DO 'BEGIN INSERT INTO sink SELECT k FROM s; END'}, 0 ],
	[ 'SELECT unread()', 1 ],
	[ 'SELECT * FROM inlined()', 1 ],
	[ q{DO 'BEGIN INSERT INTO sink VALUES (1); PERFORM unread(); END'}, 1 ],
	[ q{INSERT INTO sink SELECT 1 WHERE flake.stream_has_data('s') \; TABLE s}, 1 ])
{
	my ($statement, $unread) = @$case;

	sql(q{SELECT flake.reset_stream('s'); INSERT INTO parted VALUES (1)});
	sql($statement);
	is(sql('SELECT unread()'), $unread, "as a first statement: $statement");
}

my $hidden = q{DO 'BEGIN INSERT INTO sink SELECT unread(); END'};
my (undef, undef, $errors) = $node->psql('postgres', "$hidden; $hidden", on_error_stop => 0);
is(() = $errors =~ /cannot tell whether this statement consumes/g, 1, 'a doubtful one fails once');
is(sql('SELECT unread()'), 0, 'and then consumes');

# A crash keeps committed and prepared offsets, and no other.
sql(q{SELECT flake.reset_stream('a'); INSERT INTO parted SELECT generate_series(1, 1000)});
sql(q{BEGIN; INSERT INTO sink SELECT k FROM a; PREPARE TRANSACTION 'consumer'});
$node->stop('immediate');
$node->start;
my $counts = 'SELECT (SELECT count(*) FROM s), (SELECT count(*) FROM a)';
is(sql($counts), '1000|1000', 'offsets survive a crash');
sql(q{COMMIT PREPARED 'consumer'; DELETE FROM parted WHERE k > 900; VACUUM part});
is(sql($counts), '900|0', 'a prepared consumer moves the offset when it commits');

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
sql('TRUNCATE parted; INSERT INTO parted VALUES (7)');
$node->wait_for_catchup($standby);
is(sql($counts, $standby), sql($counts), 'a standby reads streams');
is(sql(q{SELECT k, flake.stream_has_data('a') FROM a}, $standby), '7|t', 'and knows of their data');
like(failure(q{SELECT flake.reset_stream('a')}, $standby), qr/read-only/, 'but moves no offset');
$standby->stop;

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';
sql('ALTER TABLE parted RENAME k TO renamed; CREATE DATABASE restored');
$node->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'dump');
$node->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', $dump, 'restored' ], 'restore');
like(
	failure('TABLE s', $node, 'restored'),
	qr/stream "s" is stale.*restored from a dump.*reset_stream/s,
	'a restored stream is stale');
is( sql(
		q{
		SELECT count(*) FROM flake.streams WHERE stale AND offset_at IS NULL;
		DO 'BEGIN PERFORM flake.reset_stream(stream) FROM flake.streams; END';
		UPDATE parted SET renamed = 8;
		SELECT string_agg(k || metadata$action, ' ' ORDER BY k), (SELECT count(*) FROM a) FROM s},
		$node, 'restored'),
	"2\n7DELETE 8INSERT|0",
	'until it is reset');
is(failure('SET client_min_messages = warning; DROP EXTENSION flake CASCADE', $node, 'restored'),
	'', 'the extension can be dropped with its streams');

# A stream ages from its oldest unconsumed change.
sql(
	q{
	CREATE TABLE idle USING flake AS SELECT 1 AS k;
	SELECT flake.create_stream('s_idle', 'idle'), flake.reset_stream('a');
	VACUUM idle;
	DELETE FROM parted});
my $holders = q{SELECT count(*) FROM flake.era_catalog WHERE store_id <> 0};
is(sql(q{SELECT flake.stream_has_data('a')}), 'f', 'a deletion is no data for an append-only stream');
sql(q{SELECT flake.debug_set_clock(now() + '13 days'); VACUUM part});
is(sql($holders), 1, 'a stream keeps a truncated table for 13 days');
is(sql(q{SELECT count(*) > 0 FROM s}), 't', 'and can be read');
is(sql(q{SELECT flake.stream_has_data('a')}), 't', 'an empty one asks to be consumed in time');
sql(q{SELECT flake.debug_set_clock(now() + '15 days')});
like(failure('TABLE s'), qr/is stale.*not consumed in time/s, 'after 14 days it is stale');
sql('VACUUM part, idle');
is(sql($holders), 0, 'and keeps nothing');
is(sql('SELECT stream FROM flake.streams WHERE NOT stale'), 's_idle', 'unless its table is idle');
sql('SELECT flake.debug_set_clock(NULL)');

# A task that is fed by a stream.
sql(
	q{
	TRUNCATE sink;
	SELECT flake.create_task('load', 'INSERT INTO sink SELECT k FROM s_idle',
		condition => $$flake.stream_has_data('s_idle')$$);
	INSERT INTO idle VALUES (5)});
for my $state ('succeeded', 'skipped')
{
	sql(q{SELECT flake.execute_task('load')});
	ok( $node->poll_query_until(
			'postgres', qq{
			SELECT count(*) = 1 AND NOT (SELECT is_running FROM flake.tasks)
			FROM flake.task_history WHERE state = '$state'}),
		"a task has $state");
}
is(sql('TABLE sink'), 5, 'and has loaded the change once');

done_testing();
