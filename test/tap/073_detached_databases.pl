# What happens to a database, or to the extension, while its detached statements run.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use FlakeDetached;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_service('main', 'flake.detached_workers = 1');

sub outside { return $node->safe_psql('postgres', @_); }

sub outside_eventually
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	local $FlakeSql::DATABASE = 'postgres';

	return eventually(@_);
}

# With one statement running, and one queued.
sub make_busy_database
{
	outside("CREATE DATABASE busy");
	prepare_database();
	return ((submit_held('running'))[0], submit(q{SELECT act('queued')}));
}

for my $library ('', 'flake')
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$library'");
	$node->restart;
	note "preloading '$library'";
	local $FlakeSql::DATABASE = 'busy';

	for my $how ('', 'WITH (FORCE)')
	{
		make_busy_database();
		is($node->psql('postgres', "DROP DATABASE busy $how"), 0, "DROP DATABASE $how succeeds");
		outside_eventually("count(*) = 0 $RUNNERS", 'and ends the statement');
	}

	my ($running, $queued) = make_busy_database();
	my $session = $node->background_psql('busy');
	outside('ALTER DATABASE busy ALLOW_CONNECTIONS false');
	$session->query_safe('DELETE FROM closed_gate');
	is($session->query_safe("SELECT flake.wait($running)"),
		'succeeded', 'a statement runs on in a database that allows no connections');
	is($session->query_safe("SELECT flake.wait($queued, '0.3 s')"), 'queued', 'and none starts');
	$session->quit;
	outside('ALTER DATABASE busy ALLOW_CONNECTIONS true');
	is(finish($queued), 'succeeded|1', 'until it does again');

	# The copy waits for the running statement, and the next ones wait for the copy.
	($running) = submit_held('before');
	$queued = submit(q{SELECT act('after')});
	sql(q{CREATE FUNCTION await_copy() RETURNS void LANGUAGE plpgsql AS $$
		BEGIN
			WHILE NOT EXISTS (SELECT FROM pg_locks
				WHERE classid = 'pg_database'::regclass AND mode = 'ShareLock') LOOP
				PERFORM pg_sleep(0.01);
			END LOOP;
		END $$});
	$session = $node->background_psql('busy');
	$session->query_until(qr/sent/, "\\echo sent\nSELECT await_copy(); DELETE FROM closed_gate;\n\\q\n");
	is($node->psql('postgres', 'CREATE DATABASE copy TEMPLATE busy'), 0, 'a busy database is copied');
	$session->{run}->finish;
	for my $name ('busy', 'copy')
	{
		local $FlakeSql::DATABASE = $name;
		is(finish($running) . ' ' . finish($queued), 'succeeded|1 succeeded|1', "both end in $name");
		is(effects('before') . effects('after'), '11', 'and take effect once');
	}
	outside('DROP DATABASE copy');

	# These use no flake table, whose lock would hold the DROP up.
	sql('DROP TABLE effects; CREATE TABLE effects (tag text, pid int) USING heap');
	submit_held('dropped');
	sql('DROP EXTENSION flake');
	outside_eventually("count(*) = 0 $RUNNERS", 'DROP EXTENSION ends a statement');

	# The second extension gives out the ids of the first.
	sql('CREATE EXTENSION flake');
	my ($old, $pid) = submit_held('old');
	my $new = sql(q{
		SET client_min_messages = warning;
		BEGIN;
		DROP EXTENSION flake;
		CREATE EXTENSION flake;
		SELECT flake.submit('SELECT act(''new'')');
		COMMIT});
	is($new, $old, 'a new extension has a statement of the same id');
	open_gate();
	is(finish($new), 'succeeded|1', 'which runs');
	await("count(*) = 0 $RUNNERS");
	is(sql("SELECT string_agg(tag, ' ') FROM effects"), 'new', 'and the old one has no effect');
	outside('DROP DATABASE busy');
}

unlike(slurp_file($node->logfile), qr/terminated by signal|TRAP/, 'nothing has crashed');
$node->stop;
done_testing();
