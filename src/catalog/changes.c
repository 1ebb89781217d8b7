/*
 * The bytes of a commit's changes: a checksum, then parts that each begin with their type.
 * docs/catalog.md describes them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "src/catalog/changes.h"
#include "src/format/checksum.h"

/* No part of a partition has this number, so neither's checksum passes for the other's. */
#define CHECKSUM_PART PG_UINT32_MAX

typedef enum Part
{
	PART_ROWS = 1,
	PART_DELETED = 2,
	PART_BORN = 3,
	PART_COVERED = 4,
	PART_RETIRED = 5,
	PART_MOVED = 6
} Part;

int
flake_compare_partition_keys(const void *left, const void *right)
{
	const FlakePartitionKey *a = left;
	const FlakePartitionKey *b = right;

	return a->xid != b->xid ? flake_compare_ids(&a->xid, &b->xid)
							: flake_compare_ids(&a->id, &b->id);
}

static void
put_rows(FlakeOutput *output, const FlakeChanges *changes)
{
	uint64 next = 0;

	flake_put_byte(output, PART_ROWS);
	flake_put_varint(output, changes->row_count);
	for (int64 i = 0; i < changes->row_count; i++)
	{
		flake_put_varint(output, changes->rows[i].number - next);
		flake_put_string(output, changes->rows[i].bytes);
		next = changes->rows[i].number + 1;
	}
}

static void
put_set(FlakeOutput *output, Part part, const FlakeRowSet *set)
{
	if (set->count == 0)
		return;
	flake_put_byte(output, part);
	flake_put_rowset(output, set);
}

static void
put_checkpoint(FlakeOutput *output, const FlakeChanges *changes)
{
	flake_put_byte(output, PART_COVERED);
	flake_put_varint(output, changes->covered.end);
	flake_put_varint(output, changes->covered.running_count);
	for (int i = 0; i < changes->covered.running_count; i++)
		flake_put_varint(output, changes->covered.running[i]);

	flake_put_byte(output, PART_RETIRED);
	flake_put_varint(output, changes->retired_count);
	for (int64 i = 0; i < changes->retired_count; i++)
	{
		flake_put_varint(output, changes->retired[i].xid);
		flake_put_varint(output, changes->retired[i].id);
	}
}

bytea *
flake_changes_encode(const FlakeChanges *changes, uint64 store_id, uint64 xid)
{
	const Size start = VARHDRSZ + sizeof(uint32);
	FlakeIdentity identity = {store_id, xid, NULL};
	FlakeOutput output;
	uint32 checksum;

	flake_output_init(&output);
	flake_put_space(&output, start);
	if (changes->row_count > 0)
		put_rows(&output, changes);
	put_set(&output, PART_DELETED, &changes->deleted);
	put_set(&output, PART_BORN, &changes->born);
	put_set(&output, PART_MOVED, &changes->moved);
	if (changes->covered.end != 0)
		put_checkpoint(&output, changes);
	if (output.length == start)
		return NULL;
	if (output.length > MaxAllocSize / 2)
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("transaction has deleted too many rows of one flake table"),
						errhint("Split the work into several transactions.")));

	checksum =
		flake_checksum(&identity, 0, CHECKSUM_PART, output.data + start, output.length - start);
	memcpy(VARDATA(output.data), &checksum, sizeof(checksum));
	SET_VARSIZE(output.data, output.length);
	return (bytea *) output.data;
}

/* Each item takes a byte at least, which bounds what damage can make us allocate. */
static void *
take_array(FlakeCursor *cursor, Size item_size, int64 *count)
{
	*count = (int64) flake_take_between(cursor, 0, cursor->end - cursor->next);
	return MemoryContextAllocHuge(CurrentMemoryContext, *count * item_size);
}

static void
take_rows(FlakeCursor *cursor, FlakeChanges *changes, uint64 xid)
{
	uint64 next = 0;

	changes->rows = take_array(cursor, sizeof(FlakeInlineRow), &changes->row_count);
	for (int64 i = 0; i < changes->row_count; i++)
	{
		next += flake_take_varint(cursor);
		changes->rows[i] = (FlakeInlineRow){next++, xid, flake_take_string(cursor)};
	}
}

static void
take_covered(FlakeCursor *cursor, FlakeFinished *covered)
{
	int64 count;

	covered->end = flake_take_varint(cursor);
	covered->running = take_array(cursor, sizeof(uint64), &count);
	covered->running_count = (int) count;
	for (int64 i = 0; i < count; i++)
		covered->running[i] = flake_take_varint(cursor);
}

static void
take_retired(FlakeCursor *cursor, FlakeChanges *changes)
{
	changes->retired = take_array(cursor, sizeof(FlakePartitionKey), &changes->retired_count);
	for (int64 i = 0; i < changes->retired_count; i++)
	{
		changes->retired[i].xid = flake_take_varint(cursor);
		changes->retired[i].id = flake_take_varint(cursor);
	}
}

static void
check_checksum(const FlakeIdentity *identity, FlakeString bytes)
{
	uint32 stored = 0;

	memcpy(&stored, bytes.data, Min(bytes.length, sizeof(stored)));
	if (bytes.length < sizeof(stored) ||
		stored != flake_checksum(identity, 0, CHECKSUM_PART, bytes.data + sizeof(stored),
								 bytes.length - sizeof(stored)))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("changes of transaction " UINT64_FORMAT " to table \"%s\" are corrupted",
						identity->partition_id, identity->table_name),
				 errdetail("Their row in flake.commit_catalog has a wrong checksum."),
				 errhint("Check the storage, and restore the table from a backup.")));
}

FlakeChanges
flake_changes_decode(FlakeString bytes, uint64 store_id, uint64 xid, const char *table_name)
{
	FlakeIdentity identity = {store_id, xid, table_name};
	FlakeCursor cursor = flake_cursor(&identity, bytes);
	FlakeChanges changes = {0};

	check_checksum(&identity, bytes);
	flake_take_bytes(&cursor, sizeof(uint32));
	while (cursor.next < cursor.end)
	{
		uint8 part = flake_take_byte(&cursor);

		if (part == PART_ROWS)
			take_rows(&cursor, &changes, xid);
		else if (part == PART_DELETED)
			changes.deleted = flake_take_rowset(&cursor);
		else if (part == PART_BORN)
			changes.born = flake_take_rowset(&cursor);
		else if (part == PART_MOVED)
			changes.moved = flake_take_rowset(&cursor);
		else if (part == PART_COVERED)
			take_covered(&cursor, &changes.covered);
		else if (part == PART_RETIRED)
			take_retired(&cursor, &changes);
		else
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("table \"%s\" has changes of unsupported type %u", table_name, part),
				 errhint("Install the release of flake that wrote the table, or a later one.")));
	}
	return changes;
}
