/*
 * Each counter is the last_value of a sequence, which backups and pg_upgrade carry along. nextval()
 * is no use: it would change the user's lastval(), and refuses parallel mode and read-only
 * transactions. So the page is updated here, and logged whole, which is about 100 bytes.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "src/anchor/counter.h"
#include "src/anchor/reservation.h"
#include "src/base/tables.h"

#define MAX_RESERVED_IDS 1024

/* The columns of a sequence's only row. */
typedef struct SequenceRow
{
	int64 last_value;
	int64 unlogged_values;
	bool is_called;
} SequenceRow;

/* The ids that this process has reserved, in ranges that double. */
static struct
{
	Oid sequence; /* changes when the extension is created anew */
	uint64 next;
	uint64 end;
	int size;
	XLogRecPtr logged_at;
} ids;

static SequenceRow *
row_in(Buffer buffer)
{
	Page page = BufferGetPage(buffer);
	HeapTupleHeader tuple =
		(HeapTupleHeader) PageGetItem(page, PageGetItemId(page, FirstOffsetNumber));

	return (SequenceRow *) ((char *) tuple + tuple->t_hoff);
}

/* Takes "count" values, none below "least", and returns the first. */
static int64
advance(Oid sequence_id, int64 least, int count, XLogRecPtr *logged_at)
{
	Relation sequence = relation_open(sequence_id, AccessShareLock);
	Buffer buffer = ReadBuffer(sequence, 0);
	SequenceRow *row;
	int64 first;

	LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
	row = row_in(buffer);
	first = Max(row->last_value + 1, least);

	START_CRIT_SECTION();
	row->last_value = first + count - 1;
	row->unlogged_values = 0;
	row->is_called = true;
	MarkBufferDirty(buffer);
	*logged_at = log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();

	UnlockReleaseBuffer(buffer);
	relation_close(sequence, AccessShareLock);
	return first;
}

static void
reserve_range(Oid sequence)
{
	ids.size = Min(Max(2 * ids.size, 2), MAX_RESERVED_IDS);
	ids.next = advance(sequence, 1, ids.size, &ids.logged_at);
	ids.end = ids.next + ids.size;
	ids.sequence = sequence;
}

uint64
flake_next_id(void)
{
	Oid sequence = flake_own_relation_id("id_counter");

	if (ids.next == ids.end || ids.sequence != sequence)
		reserve_range(sequence);
	return ids.next++;
}

void
flake_keep_id_ready(void)
{
	if (ids.next == ids.end || !SearchSysCacheExists1(RELOID, ObjectIdGetDatum(ids.sequence)))
		reserve_range(flake_own_relation_id("id_counter"));
}

uint64
flake_take_ready_id(void)
{
	return ids.next != ids.end ? ids.next++ : 0;
}

Oid
flake_last_id_counter(void)
{
	return ids.sequence;
}

void
flake_flush_ids(void)
{
	if (ids.logged_at != InvalidXLogRecPtr)
		XLogFlush(ids.logged_at);
}

TimestampTz
flake_next_stamp(void)
{
	XLogRecPtr logged_at;

	return advance(flake_own_relation_id("stamp_counter"), GetCurrentTimestamp(), 1, &logged_at);
}

TimestampTz
flake_last_stamp(void)
{
	Relation sequence = relation_open(flake_own_relation_id("stamp_counter"), AccessShareLock);
	Buffer buffer = ReadBuffer(sequence, 0);
	TimestampTz stamp;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	stamp = row_in(buffer)->last_value;
	UnlockReleaseBuffer(buffer);
	relation_close(sequence, AccessShareLock);
	return stamp;
}
