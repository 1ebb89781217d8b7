# Standbys, base backups and data checksums work as they do for heap.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node('primary', allows_streaming => 1, extra => ['--data-checksums']);

create_twins($primary, 't');
insert_twins($primary, 't', 1, 60000);
create_twins($primary, 'volatile', 'UNLOGGED');
insert_twins($primary, 'volatile', 1, 100);

# pg_basebackup fails if a page's checksum is wrong.
$primary->backup('base');
my $node = PostgreSQL::Test::Cluster->new('standby');
$node->init_from_backup($primary, 'base', has_streaming => 1);
$node->start;
same_as_heap($node, 't', 'a standby reads rows from the base backup');

my $reader = $node->background_psql('postgres');
my $before = $reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; ' . digest_sql('t'));

# The standby's buffers hold fewer pages than this, so it reads some from them and some from disk.
insert_twins($primary, 't', 60001, 150000);
$primary->safe_psql('postgres',
	'BEGIN; INSERT INTO t ' . rows_sql(1, 5000) . '; SELECT count(*) FROM t; ROLLBACK');
$primary->wait_for_catchup($node);
same_as_heap($node, 't', 'it reads streamed commits and not an aborted load');
is($reader->query_safe(digest_sql('t')), $before, 'an older snapshot on it keeps its rows');
$reader->query_safe('COMMIT');
is($reader->query_safe('SELECT count(*) FROM t'), 150000, 'and the next one sees the load');
like(
	$reader->query_safe("SELECT outcome('SELECT count(*) FROM volatile')"),
	qr/^0A000 cannot access temporary or unlogged relations during recovery/,
	'it refuses an unlogged table');

$primary->safe_psql('postgres', 'TRUNCATE t, t_heap');
insert_twins($primary, 't', 1, 20000);
$primary->wait_for_catchup($node);
is($reader->query_safe('SELECT count(*) FROM t'), 20000, 'a session on it notices TRUNCATE');
$reader->quit;

my ($copy) = begin_copy($primary, 't');
$primary->wait_for_catchup($node, 'replay', $primary->lsn('flush'));
same_as_heap($node, 't', 'it reads while a COPY is being replayed');
$primary->stop('immediate');
$copy->finish;

$node->promote;
insert_twins($node, 't', 20001, 30000);
same_as_heap($node, 't', 'once promoted it takes rows');
is($node->safe_psql('postgres', 'SELECT count(DISTINCT ctid) FROM t'),
	30000, 'with row numbers of their own');
insert_twins($node, 'volatile', 201, 300);
same_as_heap($node, 'volatile', 'also into an unlogged table');

$node->stop;
command_ok([ 'pg_checksums', '--check', '-D', $node->data_dir ], 'all page checksums are right');
$node->start;
same_as_heap($node, 't', 'and the rows are read from those pages');

$node->stop;
done_testing();
