/*
 * A range's first rows are held back. If they reach half a partition, they and the rest of the
 * range are written as they come. A shorter range becomes leftovers, and so does everything from
 * the moment that an exchange or a spilled join has mixed the rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/rel.h"

#include "src/base/settings.h"
#include "src/scan/memory/spool.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/sink/scribe.h"
#include "src/scan/sink/sink.h"

/* Of flake.write_memory, for the rows that are held back and for a worker's parcels. */
#define HELD_SHARE 4
#define PARCEL_SHARE 16

struct FlakeScribe
{
	FlakeStage *stage;
	const FlakeOrdinalPath *path;
	FlakeLeftovers *leftovers;
	const FlakeType *types;
	int column_count;
	FlakeArena *arena;

	Relation relation;
	FlakeWriter *writer;
	FlakeParallelWrite *write;
	FlakeTape *parcels;	  /* a worker's */
	FlakeChannel *idlers; /* on which each process says that its input has ended */

	bool leaves_all_over;
	int64 range;
	uint64 breaks;
	FlakeSpool *held;	 /* or NULL */
	uint64 written_rows; /* of the range */
};

static Size
write_memory(int share)
{
	return (Size) flake_write_memory_kb * 1024 / share;
}

static void
take_parcel(void *argument, const char *parcel, Size length)
{
	FlakeScribe *scribe = argument;

	if (scribe->write != NULL)
		flake_parallel_write_receive(scribe->write, parcel, length);
	else
		flake_tape_write(scribe->parcels, (FlakeString){parcel, (uint32) length});
}

FlakeScribe *
flake_scribe_create(FlakeStage *stage, Oid table, FlakeParallelWrite *write,
					const FlakeOrdinalPath *path, FlakeLeftovers *leftovers, const FlakeType *types,
					int column_count)
{
	FlakeScribe *scribe = palloc(sizeof(FlakeScribe));

	*scribe =
		(FlakeScribe){.stage = stage,
					  .path = path,
					  .leftovers = leftovers,
					  .types = types,
					  .column_count = column_count,
					  .arena = flake_arena_create(CurrentMemoryContext),
					  .relation = table_open(table, write ? NoLock : RowExclusiveLock),
					  .write = write,
					  .parcels = flake_tape_create(&stage->account, write_memory(PARCEL_SHARE)),
					  .idlers = flake_channel_create(stage),
					  .range = -1};
	scribe->writer = flake_writer_create(scribe->relation, take_parcel, scribe);
	return scribe;
}

static int64
first_key(const FlakeScribe *scribe, const FlakeVector *columns)
{
	return columns[scribe->column_count - 1].ints[0];
}

static void
append(FlakeScribe *scribe, const FlakeVector *columns, int count)
{
	flake_writer_append_vectors(scribe->writer, columns, count);
	if (scribe->write == NULL)
		scribe->stage->counters.own[FLAKE_ROWS_OF_WORKERS] += count;
}

static void
write_rows(FlakeScribe *scribe, const FlakeVector *columns, int count)
{
	if (scribe->written_rows == 0)
	{
		flake_writer_start_run(scribe->writer, (uint64) first_key(scribe, columns));
		flake_leftovers_fence(scribe->leftovers, first_key(scribe, columns));
	}
	append(scribe, columns, count);
	scribe->written_rows += count;
}

static void
leave_over(FlakeScribe *scribe, const FlakeVector *columns, int count)
{
	flake_leftovers_add(scribe->leftovers, columns, count);
}

static void
release_held(FlakeScribe *scribe, void (*put)(FlakeScribe *, const FlakeVector *, int))
{
	FlakeSpoolReader *reader;
	const FlakeVector *columns;
	int count;

	if (scribe->held == NULL)
		return;
	reader = flake_spool_read(scribe->held);
	while ((count = flake_spool_next(reader, &columns)) > 0)
		put(scribe, columns, count);
	flake_spool_free(scribe->held);
	scribe->held = NULL;
}

/* The writer sends its last rows now, and not when all processes have met. */
static void
end_range(FlakeScribe *scribe)
{
	release_held(scribe, leave_over);
	if (scribe->written_rows > 0)
		flake_writer_flush(scribe->writer);
	scribe->written_rows = 0;
}

/* An idle process steals from a scan or takes a run, but of other rows it gets only leftovers. */
static bool
others_need_leftovers(FlakeScribe *scribe, const FlakePlanKind *source)
{
	FlakeString message;

	return source != &flake_scan_kind && source != &flake_runs_kind &&
		   flake_channel_receive(scribe->idlers, FLAKE_ANY_PROCESS, false, &message);
}

static void
hold(FlakeScribe *scribe, const FlakeVector *columns, int count, const FlakePlanKind *source)
{
	if (scribe->held == NULL)
		scribe->held = flake_spool_create(&scribe->stage->account, scribe->types,
										  scribe->column_count, write_memory(1));
	flake_spool_append(scribe->held, columns, NULL, count);
	if (flake_spool_rows(scribe->held) * 2 < (uint64) flake_partition_rows &&
		flake_spool_memory(scribe->held) < write_memory(HELD_SHARE))
		return;
	scribe->leaves_all_over = others_need_leftovers(scribe, source);
	release_held(scribe, scribe->leaves_all_over ? leave_over : write_rows);
}

/* The end of a partition is the place to stop writing. */
static void
continue_range(FlakeScribe *scribe, const FlakeVector *columns, int count,
			   const FlakePlanKind *source)
{
	int room = flake_partition_rows - (int) (scribe->written_rows % flake_partition_rows);
	FlakeVector *rest;

	if (count < room || !others_need_leftovers(scribe, source))
	{
		write_rows(scribe, columns, count);
		return;
	}
	write_rows(scribe, columns, room);
	scribe->leaves_all_over = true;
	rest = flake_arena_array(scribe->arena, FlakeVector, scribe->column_count);
	for (int column = 0; column < scribe->column_count; column++)
		rest[column] = flake_vector_slice(&columns[column], room);
	leave_over(scribe, rest, count - room);
}

void
flake_scribe_add(FlakeScribe *scribe, const FlakeVector *columns, int count)
{
	int64 key = first_key(scribe, columns);
	const FlakePlanKind *source = flake_ordinal_source(scribe->path, key)->plan->kind;
	int64 range = flake_ordinal_range(scribe->path, key);
	uint64 breaks = flake_ordinal_breaks(scribe->path);

	scribe->leaves_all_over |= key >= FLAKE_NO_ORDINAL || flake_rows_are_mixed(scribe->path);
	if (scribe->leaves_all_over || range != scribe->range || breaks != scribe->breaks)
		end_range(scribe);
	scribe->range = range;
	scribe->breaks = breaks;

	/* A run is as long as a partition, and stays whole unless an edge parts it. */
	if (scribe->leaves_all_over)
		leave_over(scribe, columns, count);
	else if (scribe->written_rows > 0 ||
			 (source == &flake_runs_kind && scribe->path->movers == NIL))
		continue_range(scribe, columns, count, source);
	else
		hold(scribe, columns, count, source);
}

void
flake_scribe_end_input(FlakeScribe *scribe)
{
	flake_channel_send(scribe->idlers, FLAKE_ANY_PROCESS, (FlakeString){"", 1});
	flake_channel_finish(scribe->idlers);
	end_range(scribe);
}

static void
bring_parcels(FlakeScribe *scribe)
{
	FlakeChannel *channel = flake_channel_create(scribe->stage);
	FlakeTapeReader *reader = flake_tape_read(scribe->parcels);
	FlakeString parcel;

	while (flake_tape_next(reader, &parcel))
		flake_channel_send(channel, 0, parcel);
	if (scribe->write == NULL)
		flake_channel_finish(channel);
	while (scribe->write != NULL &&
		   flake_channel_receive(channel, FLAKE_ANY_PROCESS, true, &parcel))
		flake_parallel_write_receive(scribe->write, parcel.data, parcel.length);
}

void
flake_scribe_finish(FlakeScribe *scribe)
{
	const FlakeVector *columns;
	bool starts_partition;
	int count;

	while ((count = flake_leftovers_next(scribe->leftovers, &columns, &starts_partition)) > 0)
	{
		if (starts_partition)
			flake_writer_start_run(scribe->writer, (uint64) first_key(scribe, columns));
		append(scribe, columns, count);
	}
	flake_writer_close(scribe->writer);
	bring_parcels(scribe);
}

void
flake_scribe_close(FlakeScribe *scribe)
{
	if (scribe->held != NULL)
		flake_spool_free(scribe->held);
	flake_tape_free(scribe->parcels);
	table_close(scribe->relation, NoLock);
}
