# flake.once() for a client that loses its connection, through a crash, on a standby and over time.
use strict;
use warnings;

use FlakeSql;
use FlakeTest;
use IO::Socket::UNIX;
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_node('main', allows_streaming => 1, conf => 'max_prepared_transactions = 1');
use_node($node);

# The commit of a row in "gated" waits for whoever holds advisory lock 1.
sql(q{
	CREATE TABLE orders (request text) USING flake;
	CREATE TABLE gated (a int) USING heap;
	CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql
	AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
	CREATE CONSTRAINT TRIGGER gate AFTER INSERT ON gated INITIALLY DEFERRED
	FOR EACH ROW EXECUTE FUNCTION pass()});
my $user = sql('SELECT current_user');

# A client that speaks the protocol itself, so that it can vanish at any point.
sub send_query
{
	my ($socket, $query) = @_;

	print {$socket} 'Q' . pack('N', length($query) + 5) . "$query\0";
	return;
}

# Returns the SQLSTATE of the first error, or 'ok'.
sub read_answer
{
	my ($socket) = @_;
	my $state;

	while (read($socket, my $header, 5) == 5)
	{
		my ($type, $length) = unpack 'a N', $header;

		read($socket, my $body, $length - 4);
		$state //= $1 if $type eq 'E' && $body =~ /\0C(\w{5})\0/;
		return $state // 'ok' if $type eq 'Z';
	}
	die 'the server closed the connection';
}

sub client
{
	my ($query) = @_;
	my $socket = IO::Socket::UNIX->new(Peer => $node->host . '/.s.PGSQL.' . $node->port)
	  or die "cannot connect: $!";
	my $startup = pack('n n', 3, 0) . "user\0$user\0database\0postgres\0\0";

	print {$socket} pack('N', length($startup) + 4) . $startup;
	read_answer($socket);
	send_query($socket, $query);
	return $socket;
}

sub load_sql
{
	my ($request) = @_;

	return "BEGIN; SELECT flake.once('$request');"
	  . "INSERT INTO orders SELECT '$request' FROM generate_series(1, 1000);";
}

sub begin_load
{
	my ($request) = @_;
	my $socket = client(load_sql($request) . 'INSERT INTO gated VALUES (1)');

	read_answer($socket) eq 'ok' or die "could not load $request";
	return $socket;
}

sub repeat_load { return client(load_sql(shift) . 'COMMIT'); }

sub rows_of { return sql("SELECT count(*) FROM orders WHERE request = '$_[0]'"); }

sub await_wait
{
	await("EXISTS (SELECT FROM pg_locks WHERE locktype = '$_[0]' AND NOT granted)");
	return;
}

my $lost = begin_load('before');
my $again = repeat_load('before');
await_wait('transactionid');
close $lost;
is(read_answer($again), 'ok', 'a load whose COMMIT was never sent can be repeated');
is(rows_of('before'), 1000, 'and is there once');

my $gate = client('SELECT pg_advisory_lock(1)');
read_answer($gate);
$lost = begin_load('during');
send_query($lost, 'COMMIT');
close $lost;
await_wait('advisory');
$again = repeat_load('during');
await_wait('transactionid');
close $gate;
is(read_answer($again), '55000', 'a repetition waits for a COMMIT whose client is gone, and fails');
is(rows_of('during'), 1000, 'and the load is there once');

my $open = begin_load('open');
sql(load_sql('prepared') . "PREPARE TRANSACTION 'load'");
$node->stop('immediate');
$node->start;
is(read_answer(repeat_load('during')), '55000', 'a committed request survives a crash');
is(read_answer(repeat_load('open')), 'ok', 'an open one does not');
$again = repeat_load('prepared');
await_wait('transactionid');
sql("COMMIT PREPARED 'load'");
is(read_answer($again), '55000', 'a prepared one is still held');
is(sql('SELECT count(DISTINCT request), count(*) FROM orders'), '4|4000', 'all are there once');

$node->pgbench(
	'--no-vacuum --client=6 --transactions=150 --random-seed=1',
	0, [qr{processed: 900/900}], [],
	'clients race for the same requests',
	{
		'090_race' => q{
		\set n random(1, 40)
		BEGIN ISOLATION LEVEL SERIALIZABLE;
		INSERT INTO orders SELECT 'race ' || :n WHERE flake.once('race ' || :n);
		\if random(1, 3) = 1
		ROLLBACK;
		\else
		COMMIT;
		\endif}
	});
is(sql("SELECT count(DISTINCT request), count(*) FROM orders WHERE request LIKE 'race%'"),
	'40|40', 'and each takes effect once');

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
is( $standby->safe_psql('postgres', q{SELECT outcome('SELECT flake.once(''new'')')}),
	'25006 cannot execute flake.once() during recovery',
	'a standby refuses');
$standby->promote;
is($standby->safe_psql('postgres', "SELECT flake.once('during'), flake.once('new')"),
	'f|t', 'and knows the requests once it is promoted');
$standby->stop;

sql("SELECT flake.debug_set_clock(now() + interval '13 days 23 hours')");
is(sql("SELECT flake.once('during'), flake.once('young')"), 'f|t', 'a request lasts 14 days');
sql("SELECT flake.debug_set_clock(now() + interval '14 days 1 hour')");
is(sql("SELECT flake.once('race 1'), flake.once('young')"), 't|f', 'and no longer');
is(sql('SELECT count(*) FROM flake.request_catalog'), 42, 'a call deletes a few expired rows');
sql("SELECT flake.once('fresh ' || n) FROM generate_series(1, 10) n");
is(sql('SELECT count(*) FROM flake.request_catalog'), 12, 'and more calls delete all');
is(sql("SELECT flake.once('race 1')"), 'f', 'an id that was used again lasts anew');

done_testing();
