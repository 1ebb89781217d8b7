/*
 * Each message on the tape is a batch in the wire format. Small appends wait in a row store until
 * they make one.
 */
#include "postgres.h"

#include "src/base/settings.h"
#include "src/scan/memory/row_store.h"
#include "src/scan/memory/spool.h"
#include "src/scan/operator/wire.h"

/* An append of this many rows or bytes is a message of its own, and so is as much that waits. */
#define ENOUGH_ROWS (FLAKE_BATCH_ROWS / 4)
#define ENOUGH_BYTES ((Size) 32 * 1024)

struct FlakeSpool
{
	MemoryContext context;
	FlakeArena *scratch;
	FlakeTape *tape;
	uint64 rows;
	List *readers;

	FlakeRowStore *waiting; /* or NULL */
	Size waiting_bytes;

	int column_count;
	FlakeType types[FLEXIBLE_ARRAY_MEMBER];
};

struct FlakeSpoolReader
{
	FlakeSpool *spool;
	FlakeTapeReader *tape;
	FlakeArena arena;

	/* The message being read, whose columns are advanced as its rows are handed out. */
	int rows_left;
	int rows_handed_out;
	FlakeVector columns[FLEXIBLE_ARRAY_MEMBER];
};

FlakeSpool *
flake_spool_create(FlakeAccount *account, const FlakeType *types, int column_count,
				   Size memory_limit)
{
	FlakeSpool *spool = palloc0(offsetof(FlakeSpool, types) + sizeof(FlakeType) * column_count);

	spool->context = CurrentMemoryContext;
	spool->scratch = account->budget->scratch;
	spool->tape = flake_tape_create(account, memory_limit);
	spool->column_count = column_count;
	for (int column = 0; column < column_count; column++)
		spool->types[column] = types[column];
	return spool;
}

static void
write_rows(FlakeSpool *spool, const FlakeVector *columns, int count)
{
	FlakeArena later = {.context = spool->context}; /* so that large messages do not pile up */

	for (int done = 0; done < count;)
	{
		FlakeString message;

		done = flake_wire_pack_compact(columns, spool->column_count, done, count,
									   done == 0 ? spool->scratch : &later, &message);
		flake_tape_write(spool->tape, message);
		flake_arena_free(&later);
	}
}

static FlakeVector *
scratch_columns(FlakeSpool *spool)
{
	flake_arena_reset(spool->scratch);
	return flake_arena_array(spool->scratch, FlakeVector, spool->column_count);
}

static void
write_waiting(FlakeSpool *spool)
{
	int count = spool->waiting ? (int) flake_row_store_count(spool->waiting) : 0;
	FlakeVector *columns;

	if (count == 0)
		return;
	columns = scratch_columns(spool);
	for (int column = 0; column < spool->column_count; column++)
		columns[column] = flake_row_store_slice(spool->waiting, column, 0, count, spool->scratch);
	write_rows(spool, columns, count);
	flake_row_store_reset(spool->waiting);
	spool->waiting_bytes = 0;
}

static Size
row_bytes(const FlakeSpool *spool, const FlakeVector *columns, const FlakePosition *positions,
		  int count)
{
	Size bytes = sizeof(int64) * count * spool->column_count;

	for (const FlakeVector *column = columns; column < columns + spool->column_count; column++)
		if (column->kind == FLAKE_BYTES)
			for (int row = 0; row < count; row++)
				bytes += flake_vector_string(column, positions ? positions[row] : row).length;
	return bytes;
}

static void
append_few(FlakeSpool *spool, const FlakeVector *columns, const FlakePosition *positions, int count,
		   Size bytes)
{
	if (spool->waiting == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(spool->context);

		spool->waiting = flake_row_store_create(spool->types, spool->column_count);
		MemoryContextSwitchTo(caller);
	}
	if (flake_row_store_count(spool->waiting) + count > FLAKE_BATCH_ROWS)
		write_waiting(spool);
	flake_row_store_append(spool->waiting, columns, positions, count);
	spool->waiting_bytes += bytes;
	if (spool->waiting_bytes >= ENOUGH_BYTES)
		write_waiting(spool);
}

void
flake_spool_append(FlakeSpool *spool, const FlakeVector *columns, const FlakePosition *positions,
				   int count)
{
	FlakeVector *gathered;
	Size bytes;

	spool->rows += count;
	if (count == 0)
		return;
	if (count < ENOUGH_ROWS && (bytes = row_bytes(spool, columns, positions, count)) < ENOUGH_BYTES)
	{
		append_few(spool, columns, positions, count, bytes);
		return;
	}
	write_waiting(spool);
	gathered = scratch_columns(spool);
	for (int column = 0; column < spool->column_count; column++)
		gathered[column] = flake_vector_gather(&columns[column], positions, count, spool->scratch);
	write_rows(spool, gathered, count);
}

static void
free_waiting(FlakeSpool *spool)
{
	if (spool->waiting != NULL)
		flake_row_store_free(spool->waiting);
	spool->waiting = NULL;
}

void
flake_spool_flush(FlakeSpool *spool)
{
	write_waiting(spool);
	free_waiting(spool);
}

uint64
flake_spool_rows(const FlakeSpool *spool)
{
	return spool->rows;
}

Size
flake_spool_memory(const FlakeSpool *spool)
{
	Size bytes = flake_tape_memory(spool->tape);
	ListCell *cell;

	foreach(cell, spool->readers)
		bytes += ((FlakeSpoolReader *) lfirst(cell))->arena.reserved;
	return bytes + (spool->waiting ? flake_row_store_memory(spool->waiting) : 0);
}

FlakeSpoolReader *
flake_spool_read(FlakeSpool *spool)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->context);
	FlakeSpoolReader *reader =
		palloc0(offsetof(FlakeSpoolReader, columns) + sizeof(FlakeVector) * spool->column_count);

	flake_spool_flush(spool);
	reader->spool = spool;
	reader->tape = flake_tape_read(spool->tape);
	reader->arena.context = spool->context;
	spool->readers = lappend(spool->readers, reader);
	MemoryContextSwitchTo(caller);
	return reader;
}

/* Rows that were appended after the reader started are seen too. */
static bool
load_message(FlakeSpoolReader *reader)
{
	FlakeString message;

	if (!flake_tape_next(reader->tape, &message))
	{
		write_waiting(reader->spool);
		if (!flake_tape_next(reader->tape, &message))
			return false;
	}
	flake_arena_reset(&reader->arena);
	reader->rows_left =
		flake_wire_unpack(message, reader->columns, reader->spool->column_count, &reader->arena);
	return true;
}

int
flake_spool_next(FlakeSpoolReader *reader, const FlakeVector **columns)
{
	if (reader->rows_left > 0)
	{
		for (int column = 0; column < reader->spool->column_count; column++)
			reader->columns[column] =
				flake_vector_slice(&reader->columns[column], reader->rows_handed_out);
	}
	else if (!load_message(reader))
	{
		flake_arena_free(&reader->arena);
		return 0;
	}
	reader->rows_handed_out = Min(reader->rows_left, flake_batch_rows);
	reader->rows_left -= reader->rows_handed_out;
	*columns = reader->columns;
	return reader->rows_handed_out;
}

void
flake_spool_end_reading(FlakeSpoolReader *reader)
{
	reader->spool->readers = list_delete_ptr(reader->spool->readers, reader);
	flake_tape_end_reading(reader->tape);
	flake_arena_free(&reader->arena);
	pfree(reader);
}

void
flake_spool_free(FlakeSpool *spool)
{
	while (spool->readers != NIL)
		flake_spool_end_reading(llast(spool->readers));
	free_waiting(spool);
	flake_tape_free(spool->tape);
	pfree(spool);
}
