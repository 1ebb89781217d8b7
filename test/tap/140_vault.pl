# The Data Vault of examples/vault equals a batch load on heap, however its records arrive.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeSql qw(use_node sql);
use FlakeTasks;
use FlakeTest;
use Test::More;

my $EXAMPLE = "$FindBin::RealBin/../../examples/vault";
my $CUSTOMERS = 300;

my $node = start_node('vault',
	conf => "${PRELOAD}max_worker_processes = 20\nflake.detached_workers = 13\n"
	  . "max_prepared_transactions = 1\nsearch_path = 'public, vault'\n");
use_node($node);

sub land { return sql(join '', map { "CALL land($_, $CUSTOMERS);" } @_) }
sub land_part { return sql("CALL land($_[0], $CUSTOMERS, $_[1], 2)") }
sub load { return sql('CALL load_now()') }

my $VERDICT = q{
	SELECT count(*) FILTER (WHERE rows > 0),
		   string_agg(name || ' ' || differences, ', ') FILTER (WHERE differences > 0)
	FROM batch.compare()};

sub equals_batch
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($name) = @_;

	return is(sql("\\i $EXAMPLE/batch.sql\n$VERDICT"), '10|', "$name: all tables equal the batch load");
}

sql("\\i $EXAMPLE/install.sql");

land(1);
load();
land(2, 3);
load();
equals_batch('one day, then two in one run');

load();
is(sql('SELECT task, state FROM flake.task_history WHERE run_id = (SELECT max(run_id) FROM flake.task_history)'),
	'load_vault|skipped', 'with nothing new, the root is skipped');

# Tables this small would get PostgreSQL's plans throughout.
sql('ALTER DATABASE postgres SET flake.engine = force');
land_part(4, 1);
load();
equals_batch('half a day');
land_part(4, 2);
land(6);
load();
land(5, 2);
load();
equals_batch('its other half, a day that is late, and one that is sent again');

# Does the harm while all sources of the hub wait for it, and the satellite's loader has written all
# but the PIT. A prepared transaction holds them up, since it outlives a crash.
sub survives
{
	my ($name, $day, $harm) = @_;
	my $waiting = q{count(*) = 5 FROM pg_locks WHERE NOT granted};

	land_part($day, 1);
	sql(q{BEGIN; LOCK hub_customer, cpit_customer IN SHARE MODE; PREPARE TRANSACTION 'gate';
		SELECT flake.execute_task('load_vault')});
	await($node, $waiting);
	land_part($day, 2);
	$harm->();
	await($node, $waiting);
	sql(q{COMMIT PREPARED 'gate'});
	load();
	equals_batch($name);
	return;
}

survives('terminated workers', 7,
	sub { sql(q{SELECT pg_terminate_backend(pid, 60000) FROM flake.statements WHERE state = 'running'}) });
survives('a crash', 8, sub { $node->stop('immediate'); $node->start });

# A failed task leaves its records in its stream, and the others go on.
sql(q{ALTER TABLE hub_account ADD CONSTRAINT closed CHECK (account_no <> 'NEW');
	INSERT INTO land_billing VALUES ('2025-01-09', 'new', 'X')});
like(
	($node->psql('postgres', 'CALL load_now()'))[2],
	qr/not fully loaded\s+DETAIL:  vault.hub_account_billing_task: [^\n]*"closed"\s+HINT/,
	'load_now() names the task that failed');
sql('ALTER TABLE hub_account DROP CONSTRAINT closed');

# One customer whose rows can be told by hand. A state is a credit limit.
sub states
{
	my (%limits) = @_;

	sql(join '',
		map { "INSERT INTO land_crm (applied_ts, customer_id, credit_limit) VALUES ('2025-02-0$_', 'X', $limits{$_});" }
		  keys %limits);
	load();
	return sql(q{
		SELECT string_agg(to_char(s.applied_ts, 'FMDD') || '=' || s.credit_limit::int
						  || CASE WHEN c.applied_ts = s.applied_ts THEN '*' ELSE '' END, ' ' ORDER BY s.applied_ts)
		FROM sat_customer s JOIN current_customer c USING (customer_hk)
		WHERE customer_hk = hash_key('default', 'X')});
}

is(states(1 => 10, 2 => 10, 4 => 10, 6 => 20, 7 => 10, 9 => 30), '1=10 6=20 7=10 9=30*',
	'of several states in one load, only the changes are kept');
is(states(3 => 50, 8 => 30), '1=10 3=50 4=10 6=20 7=10 8=30*',
	'late records restore the state after them, and move a change and the PIT back');

# The schedule takes the last records.
land(9);
sql(q{INSERT INTO land_shop VALUES ('2025-01-08', 'new', ' x', false), ('2025-01-10', 'new', 'X', true);
	SELECT flake.resume_task('load_vault')});
set_clock($node, sql(q{SELECT now() + '1 minute'}));
await($node, q{NOT EXISTS (SELECT FROM loaders WHERE flake.stream_has_data((name || '_stream')::regclass))});
equals_batch('a scheduled run');
is( sql(q{SELECT collision_code, record_source, first_seen_ts::date, last_seen_ts::date
		FROM hub_customer WHERE customer_id = 'X' ORDER BY 1}),
	"default|shop|2025-01-08|2025-02-09\nshop|shop|2025-01-10|2025-01-10",
	'three sources share a key, and a collision code keeps a guest apart');

my @exact = map { "(SELECT count(*) FROM $_->[1]) = sum(records) FILTER (WHERE stream = '$_->[0]_stream')" }
  map { [ split /\|/ ] } split /\n/, sql('SELECT name, source FROM loaders');
is(sql('SELECT ' . join(', ', @exact) . ' FROM load_log'),
	join('|', ('t') x 13), 'every stream has given each landed record once');

is( sql(qq{DELETE FROM sat_customer WHERE credit_limit = 50;
		INSERT INTO hub_account SELECT * FROM hub_account LIMIT 2; $VERDICT}),
	'10|hub_account 2, sat_customer 1',
	'the comparison finds lost and doubled rows');

$node->stop;
done_testing();
