/*
 * Autovacuum waits for a share of a table to change, which is far too long for small writes into a
 * large one, and a crash makes it forget what had changed. So the processes that use a table start
 * workers too. What they keep for that in shared memory is only a hint.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/autovacuum.h"
#include "storage/ipc.h"
#include "storage/spin.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "src/am/past/alarm.h"
#include "src/am/cluster/background.h"
#include "src/am/upkeep/trigger.h"
#include "src/am/upkeep/upkeep.h"
#include "src/am/upkeep/worker.h"
#include "src/base/shared.h"
#include "src/catalog/records.h"
#include "src/store/space.h"

/* A worker starts after so many commits, and again after a few more if it did not get the lock. */
#define DUE_COMMITS 4000
#define RETRY_COMMITS 250

/* Once in autovacuum_naptime, this many commits or inline rows are enough. */
#define FEW_WRITES 250

/* So are pages that hold no visible row, if they are this many and that share of the file. */
#define STRAY_PAGES 4
#define STRAY_SHARE 8

/* They take the slots that parallel queries need too. */
#define MAX_WORKERS 2
#define START_GAP_MILLISECONDS 20

/* Between two clusterers a table rests this long, and so many times as long as a look at it took.
 */
#define REST_MICROSECONDS (500 * 1000)
#define REST_FACTOR 10

/* A clusterer sleeps through a rest up to this long. One that has not come after it never will. */
#define CLUSTERER_MILLISECONDS 2000

#define SET_COUNT 64
#define SET_SIZE 8

typedef struct Counter
{
	uint32 key; /* or 0 */
	uint32 commits;
	TimestampTz checked_at; /* 0 asks for a check at once */

	bool is_clustered; /* as well as a clusterer would make it */
	bool wants_clusterer;
	Oid database_id;
	Oid relation_id;
	TimestampTz rests_until;
} Counter;

typedef struct Board
{
	slock_t mutex;
	int worker_count;
	TimestampTz started_at;
	bool has_clusterer;
	TimestampTz clusterer_asked_at;
	Counter counters[SET_COUNT][SET_SIZE];
} Board;

static Board *board;
static bool is_clusterer;

static void
initialize_board(void *place)
{
	SpinLockInit(&((Board *) place)->mutex);
}

static void
attach_board(void)
{
	if (board == NULL)
		board = flake_shared_struct("flake upkeep", sizeof(Board), initialize_board);
}

/* Locks the board. A store that has no counter gets the one with the fewest commits in its set. */
static Counter *
lock_counter(uint64 store_id, TimestampTz now)
{
	/* The id is random, but a copied database has the same ones. */
	uint32 key = ((uint32) (store_id >> 16) ^ MyDatabaseId << 1) | 1;
	Counter *set = board->counters[store_id % SET_COUNT];
	Counter *least = set;

	SpinLockAcquire(&board->mutex);
	for (Counter *counter = set; counter < set + SET_SIZE; counter++)
	{
		if (counter->key == key)
			return counter;
		if (least->key != 0 && (counter->key == 0 || counter->commits < least->commits))
			least = counter;
	}

	/* If the set has room, this is the first use of the store since the server started. */
	*least = (Counter){.key = key, .checked_at = least->key == 0 ? 0 : now};
	return least;
}

static void
unlock_board(void)
{
	SpinLockRelease(&board->mutex);
}

/* Also true if the clock was set back. */
static bool
has_passed(TimestampTz since, TimestampTz now, int64 milliseconds)
{
	return now < since || now - since >= milliseconds * 1000;
}

static bool
is_check_due(const Counter *counter, TimestampTz now)
{
	return has_passed(counter->checked_at, now, (int64) autovacuum_naptime * 1000);
}

static bool
has_room_for_worker(TimestampTz now)
{
	return board->worker_count < MAX_WORKERS &&
		   has_passed(board->started_at, now, START_GAP_MILLISECONDS);
}

static void
start_worker(Oid relation_id, FlakePolicy policy, TimestampTz now)
{
	SpinLockAcquire(&board->mutex);
	board->started_at = now;
	unlock_board();
	policy.bounded = true;
	flake_worker_start(relation_id, policy);
}

bool
flake_upkeep_is_automatic(Relation relation)
{
	const StdRdOptions *options = (const StdRdOptions *) relation->rd_options;

	if (!AutoVacuumingActive() || !IsUnderPostmaster || RelationUsesLocalBuffers(relation) ||
		(options != NULL && !options->autovacuum.enabled) || RecoveryInProgress())
		return false;
	attach_board();
	flake_alarm_attach();
	return true;
}

static bool
are_many_others(Relation relation, const FlakeRange *used, int64 count)
{
	FlakeSpace space = flake_space_read(relation);
	FlakeRange *others;

	count = flake_space_others(&space, used, count, &others);
	return flake_ranges_total(others, count) >= Max(STRAY_PAGES, space.length / STRAY_SHARE);
}

bool
flake_has_unnamed_pages(Relation relation)
{
	Snapshot snapshot = flake_own_snapshot();
	FlakeRange *used = NULL;
	int64 count = 0;
	int64 capacity = 0;
	FlakeOwnScan scan;

	flake_home_scan_begin(&scan, snapshot, flake_store_id(relation));
	while (flake_own_scan_next(&scan))
	{
		used = flake_array_grow(CurrentMemoryContext, used, count, &capacity, sizeof(FlakeRange));
		used[count++] = flake_location_pages(flake_partition_scan_location(&scan));
	}
	flake_own_scan_end(&scan);
	UnregisterSnapshot(snapshot);
	return are_many_others(relation, used, count);
}

/* Are many pages neither free, claimed, nor in the manifest, which may be NULL? */
static bool
has_stray_pages(Relation relation, const FlakeManifest *manifest)
{
	int count = manifest != NULL ? manifest->count : 0;
	FlakeRange *used = palloc(count * sizeof(FlakeRange));

	for (int i = 0; i < count; i++)
		used[i] = flake_pages_in(&manifest->partitions[i].ref, flake_store_id(relation));
	return are_many_others(relation, used, count);
}

void
flake_upkeep_note_commit(Relation relation, uint64 store_id)
{
	TimestampTz now = GetCurrentTimestamp();
	bool is_first_use;
	bool is_due;
	Counter *counter;

	if (!flake_upkeep_is_automatic(relation))
		return;
	flake_alarm_check(now);
	counter = lock_counter(store_id, now);
	counter->commits++;
	is_first_use = counter->checked_at == 0 && has_room_for_worker(now);
	is_due = (counter->commits >= DUE_COMMITS ||
			  (counter->commits >= FEW_WRITES && is_check_due(counter, now))) &&
			 has_room_for_worker(now);
	if (is_due)
		counter->commits = Min(counter->commits, DUE_COMMITS - RETRY_COMMITS);
	if (is_due || is_first_use)
		counter->checked_at = now;
	unlock_board();

	/* Which pages a crashed load has left, only the catalog says: let the worker read that. */
	if (is_due || (is_first_use && has_stray_pages(relation, NULL)))
		start_worker(RelationGetRelid(relation),
					 (FlakePolicy){.thorough = !is_due, .only_to_shrink = !is_due}, now);
}

void
flake_upkeep_note_planning(Relation relation, const FlakeManifest *manifest, uint64 other_rows)
{
	uint64 store_id = flake_store_id(relation);
	TimestampTz now = GetCurrentTimestamp();
	Counter *counter;
	Counter before;
	bool is_due;

	if (!flake_upkeep_is_automatic(relation))
		return;
	flake_alarm_check(now);
	if (store_id == 0)
		return;
	counter = lock_counter(store_id, now);
	before = *counter;
	is_due = is_check_due(counter, now) && has_room_for_worker(now);
	if (is_due)
		counter->checked_at = now;
	unlock_board();

	if (is_due &&
		(before.commits >= FEW_WRITES || (before.checked_at != 0 && other_rows >= FEW_WRITES) ||
		 has_stray_pages(relation, manifest)))
		start_worker(RelationGetRelid(relation), (FlakePolicy){.thorough = true}, now);
	else if (is_due && !before.is_clustered && flake_clusters_itself(RelationGetRelid(relation)))
	{
		flake_upkeep_want_clustering(RelationGetRelid(relation), store_id);
		flake_upkeep_start_clusterer();
	}
}

void
flake_upkeep_follow_up(Oid relation_id, uint64 store_id)
{
	TimestampTz now = GetCurrentTimestamp();
	Counter *counter = lock_counter(store_id, now);
	bool has_room = has_room_for_worker(now);

	counter->commits = 0;
	if (has_room)
		board->started_at = now;
	else
		counter->checked_at = 0;
	unlock_board();
	if (has_room)
		flake_worker_start_after_commit(relation_id);
	else
		flake_alarm_ask_for_pass();
}

bool
flake_upkeep_start_shrinking(Oid relation_id)
{
	TimestampTz now = GetCurrentTimestamp();
	bool has_room;

	SpinLockAcquire(&board->mutex);
	has_room = has_room_for_worker(now);
	unlock_board();
	if (has_room)
		start_worker(relation_id, (FlakePolicy){.thorough = true, .only_to_shrink = true}, now);
	return has_room;
}

void
flake_upkeep_note_start(uint64 store_id)
{
	TimestampTz now = GetCurrentTimestamp();
	Counter *counter;

	attach_board();
	counter = lock_counter(store_id, now);
	counter->commits = 0;
	counter->checked_at = now;
	unlock_board();
}

void
flake_upkeep_want_clustering(Oid relation_id, uint64 store_id)
{
	Counter *counter = lock_counter(store_id, GetCurrentTimestamp());

	counter->is_clustered = false;
	counter->wants_clusterer = true;
	counter->database_id = MyDatabaseId;
	counter->relation_id = relation_id;
	unlock_board();
}

/* Of the locked board: the table that has rested longest, or NULL. */
static Counter *
next_to_cluster(TimestampTz now)
{
	Counter *next = NULL;

	if (board->has_clusterer || !has_passed(board->clusterer_asked_at, now, CLUSTERER_MILLISECONDS))
		return NULL;
	for (int set = 0; set < SET_COUNT; set++)
		for (Counter *counter = board->counters[set]; counter < board->counters[set] + SET_SIZE;
			 counter++)
			if (counter->wants_clusterer &&
				counter->rests_until <= TimestampTzPlusMilliseconds(now, CLUSTERER_MILLISECONDS) &&
				(next == NULL || counter->rests_until < next->rests_until))
				next = counter;
	return next;
}

void
flake_upkeep_start_clusterer(void)
{
	TimestampTz now = GetCurrentTimestamp();
	Counter chosen = {0};
	Counter *counter;

	SpinLockAcquire(&board->mutex);
	if ((counter = next_to_cluster(now)) != NULL)
	{
		chosen = *counter;
		counter->wants_clusterer = false;
		counter->rests_until = Max(now, chosen.rests_until) + REST_MICROSECONDS;
		board->clusterer_asked_at = now;
	}
	unlock_board();
	if (chosen.wants_clusterer)
		flake_worker_start_clusterer(chosen.database_id, chosen.relation_id,
									 (int) (Max(chosen.rests_until - now, 0) / 1000));
}

static void
set_clusterer(bool has_clusterer)
{
	SpinLockAcquire(&board->mutex);
	board->has_clusterer = is_clusterer = has_clusterer;
	board->clusterer_asked_at = 0;
	unlock_board();
}

static void
stop_being_clusterer(int code, Datum argument)
{
	if (is_clusterer)
		set_clusterer(false);
}

void
flake_upkeep_begin_clusterer(void)
{
	attach_board();
	before_shmem_exit(stop_being_clusterer, 0);
	set_clusterer(true);
}

void
flake_upkeep_note_survey(uint64 store_id)
{
	lock_counter(store_id, GetCurrentTimestamp())->wants_clusterer = false;
	unlock_board();
}

void
flake_upkeep_note_clustered(uint64 store_id, int64 survey_microseconds)
{
	TimestampTz now = GetCurrentTimestamp();
	Counter *counter = lock_counter(store_id, now);

	counter->is_clustered = !counter->wants_clusterer;
	counter->rests_until = now + Max(REST_MICROSECONDS, REST_FACTOR * survey_microseconds);
	unlock_board();
}

void
flake_upkeep_end_clusterer(void)
{
	stop_being_clusterer(0, 0);
	flake_upkeep_start_clusterer();
}

static void
add_workers(int code, Datum count)
{
	SpinLockAcquire(&board->mutex);
	board->worker_count += DatumGetInt32(count);
	unlock_board();
}

void
flake_upkeep_count_worker(void)
{
	attach_board();
	before_shmem_exit(add_workers, Int32GetDatum(-1));
	add_workers(0, Int32GetDatum(1));
}
