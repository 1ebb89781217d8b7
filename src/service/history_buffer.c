/*
 * A pool of blocks, each with records of one database. When none is free the oldest is given up, so
 * what nobody comes to flush is in nobody's way.
 *
 * A supervisor frees its blocks inside the commit that has their rows, where nothing can interrupt
 * it but a crash, which empties the pool too. So no record is written twice.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "fmgr.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "src/anchor/supervision.h"
#include "src/base/clock.h"
#include "src/base/compat.h"
#include "src/base/settings.h"
#include "src/base/tables.h"
#include "src/service/history_buffer.h"

#define NAME "flake history"
#define BLOCKS 512
#define BLOCK_BYTES 16384

/* A database's blocks are due when they are this many, or one is this old. */
#define BATCH_BLOCKS 64
#define FLUSH_MS 1000

/* A supervisor finds nothing to do if it comes before CREATE EXTENSION has committed. */
#define REMINDER_MS 3000

typedef struct RecordBlock
{
	Oid database_id; /* InvalidOid if it is free */
	Oid id_counter;
	bool is_filling; /* one at most for a database and counter */
	bool is_taken;	 /* by its supervisor's transaction, so that nobody changes it */
	int bytes;
	int records;
	uint64 opened_at; /* by flake_now() */
	TimestampTz remind_at;
} RecordBlock;

typedef struct Pool
{
	LWLock *lock;
	uint64 flushed;
	uint64 dropped;
	RecordBlock blocks[BLOCKS];
	int64 contents[BLOCKS][BLOCK_BYTES / sizeof(int64)];
} Pool;

StaticAssertDecl(sizeof(FlakeHistoryRecord) + FLAKE_HISTORY_QUERY_BYTES +
						 FLAKE_HISTORY_ERROR_BYTES + NAMEDATALEN + FLAKE_HISTORY_PROFILE_BYTES <
					 BLOCK_BYTES,
				 "a block must hold any record");

static shmem_request_hook_type next_request;
static shmem_startup_hook_type next_startup;
static Pool *pool;
static bool owes_wake;

/* What this transaction has taken. */
static struct
{
	RecordBlock *block;
	bool is_written;
} taken[BATCH_BLOCKS];
static int taken_count;

static void
request_memory(void)
{
	if (next_request != NULL)
		next_request();
	RequestAddinShmemSpace(sizeof(Pool));
	RequestNamedLWLockTranche(NAME, 1);
}

static void
find_memory(void)
{
	bool found;

	if (next_startup != NULL)
		next_startup();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	pool = ShmemInitStruct(NAME, sizeof(Pool), &found);
	if (!found)
	{
		memset(pool, 0, offsetof(Pool, contents));
		pool->lock = &GetNamedLWLockTranche(NAME)->lock;
	}
	LWLockRelease(AddinShmemInitLock);
}

/* Only now does a supervisor see all that the transaction has done to the system catalogs. */
static void
wake_after_transaction(ResourceReleasePhase phase, bool is_commit, bool is_top, void *argument)
{
	if (!owes_wake || phase != RESOURCE_RELEASE_AFTER_LOCKS)
		return;
	owes_wake = false;
	flake_supervision_wake();
}

void
flake_history_buffer_init(void)
{
	if (!flake_is_preloaded)
		return;
	next_request = shmem_request_hook;
	shmem_request_hook = request_memory;
	next_startup = shmem_startup_hook;
	shmem_startup_hook = find_memory;
}

/* The callback is called six times for each statement, so other connections go without it. */
void
flake_history_buffer_attach(void)
{
	static bool is_attached;

	if (likely(is_attached))
		return;
	flake_supervision_attach();
	RegisterResourceReleaseCallback(wake_after_transaction, NULL);
	is_attached = true;
}

static char *
contents_of(const RecordBlock *block)
{
	return (char *) pool->contents[block - pool->blocks];
}

static void
drop_block(RecordBlock *block)
{
	pool->dropped += block->records;
	*block = (RecordBlock){0};
}

/* A connection's side */

static bool
is_filling_with(const RecordBlock *block, Oid id_counter)
{
	return block->is_filling && block->database_id == MyDatabaseId &&
		   block->id_counter == id_counter;
}

static TimestampTz
next_reminder(void)
{
	return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), REMINDER_MS);
}

/* NULL if supervisors have taken all. A free block is the oldest, since its time is 0. */
static RecordBlock *
open_block(Oid id_counter)
{
	RecordBlock *oldest = NULL;
	int waiting = 0;

	for (RecordBlock *block = pool->blocks; block < pool->blocks + BLOCKS; block++)
	{
		if (block->is_taken)
			continue;
		if (oldest == NULL || block->opened_at < oldest->opened_at)
			oldest = block;
		waiting += block->database_id == MyDatabaseId && block->id_counter == id_counter;
	}
	if (oldest == NULL)
		return NULL;
	drop_block(oldest);
	*oldest = (RecordBlock){.database_id = MyDatabaseId,
							.id_counter = id_counter,
							.is_filling = true,
							.opened_at = flake_now(),
							.remind_at = next_reminder()};
	owes_wake |= waiting == 0 || (waiting + 1) % BATCH_BLOCKS == 0;
	return oldest;
}

static RecordBlock *
block_with_room(Oid id_counter, int bytes)
{
	static RecordBlock *filling;

	if (filling == NULL || !is_filling_with(filling, id_counter))
	{
		filling = NULL;
		for (RecordBlock *block = pool->blocks; block < pool->blocks + BLOCKS; block++)
		{
			if (is_filling_with(block, id_counter))
				filling = block;
		}
	}
	if (filling != NULL && filling->bytes + bytes <= BLOCK_BYTES)
		return filling;
	if (filling != NULL)
		filling->is_filling = false;
	filling = open_block(id_counter);
	return filling;
}

/* Under the lock. Returns where the record goes, or NULL if it is dropped. */
static char *
make_place(Oid id_counter, int bytes)
{
	RecordBlock *block = block_with_room(id_counter, bytes);

	if (block == NULL)
	{
		pool->dropped++;
		return NULL;
	}
	block->bytes += bytes;
	block->records++;
	if (GetCurrentStatementStartTimestamp() > block->remind_at)
	{
		block->remind_at = next_reminder();
		owes_wake = true;
	}
	return contents_of(block) + block->bytes - bytes;
}

void
flake_history_buffer_add(const FlakeHistoryRecord *record)
{
	char *place;

	LWLockAcquire(pool->lock, LW_EXCLUSIVE);
	place = make_place(record->id_counter, (int) flake_record_bytes(record));
	if (place != NULL)
		flake_record_pack(record, place);
	LWLockRelease(pool->lock);
}

void
flake_history_buffer_add_packed(const char *packed, Size bytes, Oid id_counter)
{
	char *place;

	LWLockAcquire(pool->lock, LW_EXCLUSIVE);
	place = make_place(id_counter, (int) bytes);
	if (place != NULL)
		memcpy(place, packed, bytes);
	LWLockRelease(pool->lock);
}

void
flake_history_buffer_count_dropped(uint64 records)
{
	LWLockAcquire(pool->lock, LW_EXCLUSIVE);
	pool->dropped += records;
	LWLockRelease(pool->lock);
}

void
flake_history_buffer_forget_database(Oid database_id)
{
	LWLockAcquire(pool->lock, LW_EXCLUSIVE);
	for (RecordBlock *block = pool->blocks; block < pool->blocks + BLOCKS; block++)
	{
		if (block->database_id == database_id && !block->is_taken)
			drop_block(block);
	}
	LWLockRelease(pool->lock);
}

/* A supervisor's side */

int
flake_history_buffer_due_in(void)
{
	uint64 oldest = PG_UINT64_MAX;
	int waiting = 0;
	uint64 age_ms;

	if (pool == NULL)
		return -1;
	LWLockAcquire(pool->lock, LW_SHARED);
	for (RecordBlock *block = pool->blocks; block < pool->blocks + BLOCKS; block++)
	{
		if (block->database_id != MyDatabaseId)
			continue;
		oldest = Min(oldest, block->opened_at);
		waiting++;
	}
	LWLockRelease(pool->lock);
	if (waiting == 0)
		return -1;
	age_ms = (flake_now() - oldest) / FLAKE_MILLISECOND;
	return waiting >= BATCH_BLOCKS || age_ms >= FLUSH_MS ? 0 : FLUSH_MS - (int) age_ms;
}

static bool
is_current(const RecordBlock *block, Oid id_counter)
{
	return block->id_counter == id_counter || !OidIsValid(block->id_counter);
}

static RecordBlock *
oldest_waiting_block(void)
{
	RecordBlock *oldest = NULL;

	for (RecordBlock *block = pool->blocks; block < pool->blocks + BLOCKS; block++)
	{
		if (block->database_id == MyDatabaseId && !block->is_taken &&
			(oldest == NULL || block->opened_at < oldest->opened_at))
			oldest = block;
	}
	return oldest;
}

void
flake_history_buffer_take(Oid id_counter, FlakeRecordVisitor write, void *argument)
{
	RecordBlock *block;

	LWLockAcquire(pool->lock, LW_EXCLUSIVE);
	while (taken_count < BATCH_BLOCKS && (block = oldest_waiting_block()) != NULL)
	{
		block->is_filling = false;
		block->is_taken = true;
		taken[taken_count].block = block;
		taken[taken_count++].is_written = write != NULL && is_current(block, id_counter);
	}
	LWLockRelease(pool->lock);

	for (int i = 0; write != NULL && i < taken_count; i++)
	{
		if (taken[i].is_written)
			flake_records_visit(contents_of(taken[i].block), taken[i].block->bytes, write,
								argument);
	}
}

void
flake_history_buffer_end_transaction(bool aborted)
{
	if (likely(taken_count == 0))
		return;
	LWLockAcquire(pool->lock, LW_EXCLUSIVE);
	for (int i = 0; i < taken_count; i++)
	{
		RecordBlock *block = taken[i].block;

		block->is_taken = false;
		if (aborted)
			continue;
		*(taken[i].is_written ? &pool->flushed : &pool->dropped) += block->records;
		*block = (RecordBlock){0};
	}
	LWLockRelease(pool->lock);
	taken_count = 0;
}

/* Views */

/* As flake_flush_ids() does, for the ids of all processes. */
static void
flush_counter(Oid id_counter)
{
	Relation sequence = relation_open(id_counter, AccessShareLock);
	Buffer buffer = ReadBuffer(sequence, 0);
	XLogRecPtr logged_at;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	logged_at = BufferGetLSNAtomic(buffer);
	UnlockReleaseBuffer(buffer);
	relation_close(sequence, AccessShareLock);
	XLogFlush(logged_at);
}

void
flake_history_buffer_read(FlakeRecordVisitor visit, void *argument)
{
	Oid id_counter = flake_own_relation_id("id_counter");
	bool has_any = false;
	char *copy;

	if (pool == NULL)
		return;
	copy = palloc(BLOCK_BYTES);
	for (RecordBlock *block = pool->blocks; block < pool->blocks + BLOCKS; block++)
	{
		int bytes = 0;

		LWLockAcquire(pool->lock, LW_SHARED);
		if (block->database_id == MyDatabaseId && is_current(block, id_counter))
			bytes = block->bytes;
		memcpy(copy, contents_of(block), bytes);
		LWLockRelease(pool->lock);
		flake_records_visit(copy, bytes, visit, argument);
		has_any |= bytes > 0;
	}
	pfree(copy);
	if (has_any)
		flush_counter(id_counter);
}

static void
show_anchor(const FlakeHistoryRecord *record, void *argument)
{
	ReturnSetInfo *result = argument;
	Datum values[] = {UInt64GetDatum(record->statement_id), UInt64GetDatum(record->instance_id),
					  Int32GetDatum(record->pid), TimestampTzGetDatum(record->started_at)};
	bool nulls[lengthof(values)] = {0};

	if (record->instance_id != 0)
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

FLAKE_SQL_FUNCTION(flake_unflushed_statements);

Datum
flake_unflushed_statements(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	flake_history_buffer_read(show_anchor, fcinfo->resultinfo);
	PG_RETURN_VOID();
}

FLAKE_SQL_FUNCTION(flake_history_counters);

Datum
flake_history_counters(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	uint64 waiting = 0;
	Datum values[3] = {0};
	bool nulls[lengthof(values)] = {0};

	InitMaterializedSRF(fcinfo, 0);
	if (pool != NULL)
	{
		LWLockAcquire(pool->lock, LW_SHARED);
		for (RecordBlock *block = pool->blocks; block < pool->blocks + BLOCKS; block++)
			waiting += block->records;
		values[0] = UInt64GetDatum(waiting);
		values[1] = UInt64GetDatum(pool->flushed);
		values[2] = UInt64GetDatum(pool->dropped);
		LWLockRelease(pool->lock);
	}
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	PG_RETURN_VOID();
}
