/*
 * One process's share of a parallel write. It touches nothing of the transaction's state.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/parcel.h"
#include "src/am/write.h"
#include "src/anchor/counter.h"
#include "src/base/settings.h"
#include "src/store/object/upload.h"

/* Rows travel to the leader if they are under this part of a partition, and this small. */
#define SENT_SHARE 16
#define SENT_BYTES (1024 * 1024)

struct FlakeWriter
{
	MemoryContext context;
	Relation relation;
	FlakeParcelSink sink;
	void *argument;
	FlakeBuilder *builder;
	FlakeRowOrigin origin; /* of the builder's first row */
};

static void
create_builder(FlakeWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);

	writer->builder = flake_table_builder(RelationGetDescr(writer->relation));
	MemoryContextSwitchTo(caller);
}

FlakeWriter *
flake_writer_create(Relation relation, FlakeParcelSink sink, void *argument)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake writer", ALLOCSET_SMALL_SIZES);
	FlakeWriter *writer = MemoryContextAlloc(context, sizeof(FlakeWriter));

	*writer = (FlakeWriter){context, relation, sink, argument};
	create_builder(writer);
	return writer;
}

/* Its rows have no numbers yet, so its id comes from the counter, and lies above all row numbers.
 */
static void
put_partition(FlakeWriter *writer, FlakePartitionRef *partition, FlakeOutput *parcel)
{
	FlakeString header;

	*partition = flake_write_partition(writer->relation, writer->builder,
									   FLAKE_FIRST_COUNTED_ID + flake_next_id(), &header);
	flake_put_bytes(parcel, header.data, header.length);
}

static void
put_rows(const FlakeBuilder *builder, FlakeOutput *parcel)
{
	for (uint32 row = 0; row < flake_builder_rows(builder); row++)
	{
		Size start = parcel->length;

		flake_put_inline_row(parcel, builder, row);
		flake_close_string(parcel, start);
	}
}

static void
send_rows(FlakeWriter *writer, bool as_partition)
{
	FlakeParcel head = {writer->origin,
						{.store_id = flake_store_id(writer->relation),
						 .rows = flake_builder_rows(writer->builder)}};
	MemoryContext scratch =
		AllocSetContextCreate(writer->context, "flake parcel", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	FlakeOutput parcel;

	flake_output_init(&parcel);
	flake_put_space(&parcel, sizeof(head));
	if (as_partition)
		put_partition(writer, &head.partition, &parcel);
	else
		put_rows(writer->builder, &parcel);
	memcpy(parcel.data, &head, sizeof(head));
	MemoryContextSwitchTo(caller);

	writer->origin.offset += head.partition.rows;
	flake_builder_truncate(writer->builder, 0);
	writer->sink(writer->argument, parcel.data, parcel.length);
	MemoryContextDelete(scratch);
}

void
flake_writer_flush(FlakeWriter *writer)
{
	const FlakeBuilder *builder = writer->builder;
	uint32 rows = flake_builder_rows(builder);
	bool is_few = rows < (uint32) flake_partition_rows / SENT_SHARE &&
				  flake_builder_staged_bytes(builder) <= SENT_BYTES;

	if (rows > 0)
		send_rows(writer, !is_few && !flake_rows_fit_inline(builder));
}

void
flake_writer_start_run(FlakeWriter *writer, uint64 key)
{
	Assert(key != FLAKE_NO_RUN);
	flake_writer_flush(writer);
	writer->origin = (FlakeRowOrigin){key, 0};
}

static inline void
send_if_full(FlakeWriter *writer)
{
	if (flake_partition_is_full(writer->builder))
		send_rows(writer, true);
	if (flake_builder_memory(writer->builder) > (Size) flake_write_memory_kb * 1024)
	{
		if (flake_builder_rows(writer->builder) > 0)
			send_rows(writer, true);
		flake_builder_free(writer->builder);
		create_builder(writer);
	}
}

void
flake_writer_append_row(FlakeWriter *writer, const Datum *values, const bool *nulls)
{
	flake_builder_append(writer->builder, values, nulls);
	flake_uploads_note_rows(1);
	send_if_full(writer);
}

void
flake_writer_append_vectors(FlakeWriter *writer, const FlakeVector *columns, int count)
{
	flake_uploads_note_rows(count);
	for (int done = 0; done < count;)
	{
		done += flake_builder_append_vectors(writer->builder, columns, done,
											 flake_partition_room(writer->builder, count - done));
		send_if_full(writer);
	}
}

void
flake_writer_close(FlakeWriter *writer)
{
	flake_writer_flush(writer);

	/* The leader takes it for granted that what it was sent is durable once we have ended. */
	flake_uploads_await_all();
	MemoryContextDelete(writer->context);
}
