/*
 * Leftovers wait in a spool, and a sample of their keys tells the processes how to divide them.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "src/base/array.h"
#include "src/base/settings.h"
#include "src/scan/memory/parts.h"
#include "src/scan/memory/spool.h"
#include "src/scan/operator/wire.h"
#include "src/scan/parallel/channel.h"
#include "src/scan/sink/leftovers.h"
#include "src/scan/sink/segments.h"
#include "src/scan/sink/sink.h"
#include "src/scan/sort/merge.h"
#include "src/scan/sort/sorter.h"

#define MOST_SAMPLES 4096

struct FlakeLeftovers
{
	FlakeStage *stage;
	MemoryContext context;
	const FlakeType *types;
	int column_count;
	FlakeArena *arena;

	FlakeAccount spool_account;
	FlakeSpool *spool;
	int64 samples[MOST_SAMPLES]; /* the key of every "stride"th row */
	int sample_count;
	uint64 stride;
	FlakeKeyMark *marks; /* the fences, until the samples are added */
	int64 mark_count;
	int64 mark_capacity;

	FlakeSegments segments;
	FlakeAccount sorter_account;
	FlakeSorter *sorter;

	/* Reading the share. */
	FlakeSource *sorted;
	FlakeSegment *segment;
	uint64 partition_rows_left;
	FlakeVector *block;
	int block_rows_left;
	int rows_handed_out;
};

FlakeLeftovers *
flake_leftovers_create(FlakeStage *stage, const FlakeType *types, int column_count)
{
	FlakeLeftovers *self = palloc0(sizeof(FlakeLeftovers));

	self->stage = stage;
	self->context = CurrentMemoryContext;
	self->types = types;
	self->column_count = column_count;
	self->arena = flake_arena_create(CurrentMemoryContext);
	self->spool_account = self->sorter_account =
		(FlakeAccount){stage->account.budget, &stage->counters};
	self->spool = flake_spool_create(&self->spool_account, types, column_count,
									 flake_account_allowance(&self->spool_account) / 3);
	self->stride = 1;
	return self;
}

static const int64 *
keys_of(const FlakeLeftovers *self, const FlakeVector *columns)
{
	return columns[self->column_count - 1].ints;
}

static void
sample(FlakeLeftovers *self, const int64 *keys, int count)
{
	uint64 first = flake_spool_rows(self->spool);

	while (self->sample_count * self->stride < first + count)
	{
		if (self->sample_count == MOST_SAMPLES)
		{
			self->sample_count /= 2;
			self->stride *= 2;
			for (Size index = 0; index < MOST_SAMPLES / 2; index++)
				self->samples[index] = self->samples[2 * index];
		}
		self->samples[self->sample_count] = keys[self->sample_count * self->stride - first];
		self->sample_count++;
	}
}

void
flake_leftovers_add(FlakeLeftovers *self, const FlakeVector *columns, int count)
{
	sample(self, keys_of(self, columns), count);
	flake_spool_append(self->spool, columns, NULL, count);
	flake_account_set(&self->spool_account, flake_spool_memory(self->spool));
}

static void
add_mark(FlakeLeftovers *self, FlakeKeyMark mark)
{
	self->marks = flake_array_grow(self->context, self->marks, self->mark_count,
								   &self->mark_capacity, sizeof(FlakeKeyMark));
	self->marks[self->mark_count++] = mark;
}

void
flake_leftovers_fence(FlakeLeftovers *self, int64 key)
{
	add_mark(self, (FlakeKeyMark){key, 0, flake_own_process(self->stage)});
}

/* Sharing */

static void
agree_on_segments(FlakeLeftovers *self, int owners)
{
	uint64 rows = flake_spool_rows(self->spool);
	int own = flake_own_process(self->stage);
	FlakeString *messages;

	for (int index = 0; index < self->sample_count; index++)
		add_mark(self, (FlakeKeyMark){self->samples[index],
									  Min(self->stride, rows - index * self->stride), own});
	messages = flake_all_gather(
		self->stage,
		self->mark_count > 0
			? (FlakeString){(const char *) self->marks, sizeof(FlakeKeyMark) * self->mark_count}
			: flake_empty_string,
		self->arena);
	for (int process = 0; process < flake_processes(self->stage); process++)
	{
		const FlakeKeyMark *marks = (const FlakeKeyMark *) messages[process].data;

		for (Size index = 0; process != own && index < messages[process].length / sizeof(*marks);
			 index++)
			add_mark(self, marks[index]);
	}
	self->segments = flake_segments_plan(self->marks, self->mark_count, owners);
}

static void
keep(FlakeLeftovers *self, const FlakeVector *columns, int count)
{
	FlakeParts parts = {columns, self->column_count, count, self->arena};
	const int64 *keys = keys_of(self, columns);
	FlakeSegment *segment = self->segments.items;

	for (int row = 0; row < count; row++)
	{
		segment = flake_segment_of(self->segments, keys[row], segment);
		segment->rows++;
	}
	while (flake_parts_next(&parts))
		flake_sorter_add(self->sorter, parts.columns, parts.count);
}

static void
route(FlakeLeftovers *self, FlakeChannel *channel, const FlakeVector *columns, int count)
{
	int processes = flake_processes(self->stage);
	int own = flake_own_process(self->stage);
	int *counts = flake_arena_zeroed(self->arena, sizeof(int) * processes);
	FlakePosition *positions = flake_positions_alloc(self->arena, count * processes);
	const int64 *keys = keys_of(self, columns);
	FlakeSegment *segment = self->segments.items;

	for (int row = 0; row < count; row++)
	{
		segment = flake_segment_of(self->segments, keys[row], segment);
		positions[segment->owner * count + counts[segment->owner]++] = (FlakePosition) row;
	}
	for (int process = 0; process < processes; process++, positions += count)
	{
		const FlakeVector *part = columns;

		if (counts[process] == 0)
			continue;
		if (counts[process] < count)
			part = flake_vectors_gather(columns, self->column_count, positions, counts[process],
										self->arena);
		if (process == own)
			keep(self, part, counts[process]);
		else
			flake_channel_send_rows(channel, process, part, self->column_count, counts[process],
									self->arena);
	}
	self->stage->counters.own[FLAKE_ROWS_LEFT_OVER] += count;
	self->stage->counters.own[FLAKE_ROWS_SENT] += count - counts[own];
}

static void
receive(FlakeLeftovers *self, FlakeChannel *channel, bool wait)
{
	FlakeString message;

	flake_arena_reset(self->arena);
	while (flake_channel_receive(channel, FLAKE_ANY_PROCESS, wait, &message))
	{
		FlakeVector *columns = flake_arena_array(self->arena, FlakeVector, self->column_count);

		keep(self, columns, flake_wire_unpack(message, columns, self->column_count, self->arena));
		flake_arena_reset(self->arena);
	}
}

static void
free_spool(FlakeLeftovers *self)
{
	if (self->spool != NULL)
		flake_spool_free(self->spool);
	self->spool = NULL;
	flake_account_set(&self->spool_account, 0);
}

void
flake_leftovers_share(FlakeLeftovers *self, bool all_to_leader)
{
	FlakeSpoolReader *reader = flake_spool_read(self->spool);
	FlakeChannel *channel = flake_channel_create(self->stage);
	const FlakeVector *columns;
	int count;

	agree_on_segments(self, all_to_leader ? 1 : flake_processes(self->stage));
	self->sorter = flake_sorter_by_ordinal(&self->sorter_account, self->types, self->column_count);
	while ((count = flake_spool_next(reader, &columns)) > 0)
	{
		CHECK_FOR_INTERRUPTS();
		route(self, channel, columns, count);
		receive(self, channel, false);
	}
	free_spool(self);
	flake_channel_finish(channel);
	receive(self, channel, true);
	self->sorted = flake_sorter_finish(self->sorter);
	self->segment = self->segments.items;
}

/* Reading */

/* A segment's partitions get the same size. */
static void
start_partition(FlakeLeftovers *self)
{
	uint64 partitions;

	while (self->segment->rows == 0)
		self->segment++;
	partitions = (self->segment->rows + flake_partition_rows - 1) / flake_partition_rows;
	self->partition_rows_left = self->segment->rows / partitions;
	self->segment->rows -= self->partition_rows_left;
}

int
flake_leftovers_next(FlakeLeftovers *self, const FlakeVector **columns, bool *starts_partition)
{
	CHECK_FOR_INTERRUPTS();
	if (self->block_rows_left > 0)
	{
		for (int column = 0; column < self->column_count; column++)
			self->block[column] = flake_vector_slice(&self->block[column], self->rows_handed_out);
	}
	else
	{
		if (!self->sorted->advance(self->sorted))
			return 0;
		flake_arena_reset(self->arena);
		self->block = flake_source_columns(self->sorted, self->column_count, self->arena);
		self->block_rows_left = self->sorted->count;
	}
	*starts_partition = self->partition_rows_left == 0;
	if (*starts_partition)
		start_partition(self);
	self->rows_handed_out = (int) Min((uint64) self->block_rows_left, self->partition_rows_left);
	self->block_rows_left -= self->rows_handed_out;
	self->partition_rows_left -= self->rows_handed_out;
	*columns = self->block;
	return self->rows_handed_out;
}

void
flake_leftovers_close(FlakeLeftovers *self)
{
	free_spool(self);
	if (self->sorter != NULL)
		flake_sorter_end(self->sorter);
	flake_account_set(&self->sorter_account, 0);
}
