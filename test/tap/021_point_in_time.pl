# A base backup and archived WAL bring back any moment, also one whose pages were reused since.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeShop;
use FlakeTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary =
  start_node('primary', allows_streaming => 1, has_archiving => 1, conf => 'flake.retention = 0');
my %digests;

sub mark
{
	my ($point) = @_;

	$digests{$point} = $primary->safe_psql('postgres', shop_digest_sql('theirs'));
	$primary->safe_psql('postgres', "SELECT pg_create_restore_point('$point')");
	return;
}

create_shop($primary);

# The backup holds pages and index entries of a transaction that commits after it.
my $session = $primary->background_psql('postgres');
$session->query_safe('BEGIN; ' . trade_sql(3));
$primary->backup('base');
mark('uncommitted');
$session->query_safe('COMMIT');
$session->quit;

compact_shop($primary);
mark('compacted');

trade($primary, 4);
compact_shop($primary);
$primary->safe_psql('postgres', 'VACUUM FULL ours.customers; CLUSTER ours.orders_0 USING orders_0_pkey');
trade($primary, 5);
mark('rewritten');

$primary->safe_psql('postgres', 'DROP SCHEMA ours CASCADE');
my $last_file = $primary->safe_psql('postgres', 'SELECT pg_walfile_name(pg_switch_wal())');
$primary->poll_query_until('postgres',
	"SELECT last_archived_wal >= '$last_file' FROM pg_stat_archiver")
  or die 'WAL is not archived';
$primary->stop;

for my $point (sort keys %digests)
{
	my $node = PostgreSQL::Test::Cluster->new($point);

	$node->init_from_backup($primary, 'base', has_restoring => 1, standby => 0);
	$node->append_conf(
		'postgresql.conf', qq{
		archive_mode = off
		recovery_target_name = '$point'
		recovery_target_action = promote});
	$node->start;
	$node->poll_query_until('postgres', 'SELECT NOT pg_is_in_recovery()')
	  or die 'recovery does not end';
	is(shop_is_right($node, "$point: the tables are sound"),
		$digests{$point}, "$point: and as they were then");
	shop_works($node, 6, $point);
	$node->stop;
}

done_testing();
