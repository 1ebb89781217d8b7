# Time travel without preloading, after a crash, on a standby, and through pg_dump.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('primary', allows_streaming => 1, conf => "flake.retention = '1 day'");

# Each statement has a connection of its own, and so is its first.
sub sql
{
	my ($query, $on, $database) = @_;
	return ($on // $node)->safe_psql($database // 'postgres', $query);
}

sub digest
{
	my ($from) = @_;
	return "SELECT count(*), sum(hashtext(x::text)) FROM $from x";
}

sql(
	q{
	CREATE TABLE t (k int PRIMARY KEY, v text) USING flake;
	CREATE TABLE parted (k int, v text) PARTITION BY RANGE (k);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (100000) USING flake;
	INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 20000) i;
	UPDATE t SET v = 'changed' WHERE k % 1000 = 0;
	INSERT INTO parted TABLE t});
my $rows = sql(digest('t'));
my $point = sql('SELECT now()');
my $as_of = '-c flake.as_of=' . ($point =~ s/ /\\ /gr);
sql(
	qq{
	CREATE VIEW earlier AS SELECT * FROM flake.at(NULL::t, '$point');
	CREATE VIEW sizes AS SELECT count(k) FROM flake.versions('t') v,
		flake.at(NULL::t, v.committed_at) GROUP BY v.committed_at ORDER BY v.committed_at;
	CREATE TABLE high PARTITION OF parted FOR VALUES FROM (100000) TO (200000) USING flake;
	DELETE FROM t WHERE k > 15000;
	VACUUM t;
	TRUNCATE t;
	INSERT INTO t VALUES (1, 'new');
	DELETE FROM parted WHERE k > 10;
	ALTER TABLE low ADD CHECK (k <= 10);
	INSERT INTO parted VALUES (100000, 'new')});

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
sql('VACUUM FULL t, parted');
$node->wait_for_catchup($standby);
$node->stop('immediate');
$node->start;

for my $on ($node, $standby)
{
	my $name = $on->name;

	is(sql(digest("flake.at(NULL::$_, timestamptz '$point')"), $on), $rows, "$name: at() of $_")
	  for qw(t parted);
	is(sql(digest('earlier'), $on), $rows, "$name: a view with at()");
	is(sql('TABLE sizes', $on), "20000\n20000\n15000\n1", "$name: each version");

	local $ENV{PGOPTIONS} = $as_of;
	is(sql(digest($_), $on), $rows, "$name: flake.as_of for $_") for qw(t parted);
	is(sql('SELECT count(*) FROM parted WHERE k > 10', $on),
		19990, "$name: a later constraint excludes no partition");
}
$standby->stop;

my $dump = $node->basedir . '/past.sql';
my $copied = $node->basedir . '/copied.txt';
{
	local $ENV{PGOPTIONS} = $as_of;
	$node->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'pg_dump under flake.as_of');
	like(sql("SELECT outcome('INSERT INTO parted VALUES (1) RETURNING k')"),
		qr/^25006/, 'a first statement cannot write');
	sql("CREATE FUNCTION copy_out() RETURNS void LANGUAGE sql AS \$\$COPY t TO '$copied'\$\$");
	sql('SELECT copy_out()');
	is(slurp_file($copied) =~ tr/\n//, 20000, 'COPY in a function obeys it');
}

# The dump has the present's constraints, which the past of "low" violates.
my $text = slurp_file($dump);
ok($text =~ s/,\s+CONSTRAINT low_k_check CHECK \(\(k <= 10\)\)//, 'the definitions are the present');
sql('CREATE DATABASE restored');
sql($text, $node, 'restored');
is(sql(digest($_), $node, 'restored'), $rows, "the dump has the past of $_") for qw(t parted);
is(sql('TABLE sizes', $node, 'restored'), 20000, 'a view with at() is restored');

{
	local $ENV{PGOPTIONS} = '-c flake.as_of=yesterdy';
	$node->command_fails_like(
		[ 'pg_dump', '-f', $dump, 'postgres' ],
		qr/invalid value for parameter "flake.as_of": "yesterdy"/,
		'a misspelled point does not dump the present');
}

# A database's default is for its clients, and not for background work.
sql("ALTER DATABASE postgres SET flake.as_of = '$point'");
is(sql(digest('t')), $rows, 'a default of the database applies');
my $id = sql(q{SELECT flake.submit('INSERT INTO t SELECT count(*) + 1 FROM t')});
sql("SELECT flake.wait($id)");
is(sql("SET flake.as_of = ''; SELECT max(k) FROM t"), 2, 'a detached statement is in the present');

done_testing();
