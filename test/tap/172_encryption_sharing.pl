# Connections that share keys while those are rotated, and decrypted segments in memory.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'sharing',
	conf => q{
	flake.root_key_command = 'printf %064d 7'
	flake.partition_rows = 5000});
use_node($node);

create_twins($node, 't');
sql(q{SELECT flake.set_options('t', encrypted => true)});
insert_twins($node, 't', 1, 20000);
my $query = digest_sql('t');
my $digest = sql(digest_sql('t_heap'));

sql(q{CREATE TABLE busy (client int, word text) USING flake; CREATE TABLE busy_heap (LIKE busy);
	SELECT flake.set_options('busy', retention => '0', encrypted => true)});
my $work = q{
	\set rows random(0, 1) * 200 + 1
	\if :client_id = 0
		SELECT flake.rotate_key('busy');
		SELECT flake.rotate_key();
		SELECT flake.rekey('busy');
		VACUUM busy;
	\else
		WITH added AS (INSERT INTO busy SELECT :client_id, md5(random()::text) FROM generate_series(1, :rows) RETURNING *)
		INSERT INTO busy_heap TABLE added;
		SELECT 1 / (count(*) = 0)::int FROM (TABLE busy_heap EXCEPT ALL TABLE busy) lost;
		\sleep 20 ms
	\endif};
$node->pgbench('--no-vacuum --client 3 --transactions 12',
	0, [qr{processed: 36/36}], [qr/^$/],
	'reads and writes go on while keys are rotated and destroyed', { work => $work });
isnt(sql(q{SELECT count(*) FROM flake.keys WHERE level = 'table' AND state = 'destroyed'}), 0, 'some were');

# Each of these overwrites the slots that the others are reading.
my $sum = 'SELECT sum(hashtext(hash)) AS total FROM TWIN WHERE id <= 7000';
my $total = sql($sum =~ s/TWIN/t_heap/r);
my $compare = "SELECT 1 / (total = $total)::int FROM (" . $sum =~ s/TWIN/t/r . ') s';
$node->restart;
{
	local $ENV{PGOPTIONS} = '-c flake.decrypted_memory=128kB';
	$node->pgbench('--no-vacuum --client 4 --transactions 30',
		0, [qr{processed: 120/120}], [qr/^$/],
		'readers of more than fits get the right rows', { compare => $compare });
}

# Without its pages in buffers, damage to the file shows what a query reads.
$node->restart;
my $keeper = $node->background_psql('postgres');
is($keeper->query_safe($query), $digest, "reading $_ gives the right rows") for 1 .. 2;
my $file = table_file($node, 't');
write_bytes($file, 5 * $PAGE + 100, ~read_bytes($file, 5 * $PAGE + 100, 1));
is(sql($query), $digest, 'another connection then reads from memory');
like(sql("SET flake.decrypted_memory = 0; SELECT outcome(\$\$$query\$\$)"), qr/^XX001 /, 'unless it is told not to');
like(sql(q{SELECT problem FROM flake.check_table('t')}), qr/fails authentication/, 'check_table never does');
like(sql("SET flake.root_key_command = 'printf %064d 8'; SELECT outcome(\$\$$query\$\$)"),
	qr/^55000 /, 'the memory is of no use without the root key');
$keeper->quit;
ok($node->poll_query_until('postgres', "SELECT outcome(\$\$$query\$\$) LIKE 'XX001 %'"),
	'it goes with the last connection that has used it');

done_testing();
