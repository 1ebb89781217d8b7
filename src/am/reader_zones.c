/*
 * What rules out partitions and blocks before they are decoded: zones and Bloom filters.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "port/pg_bitutils.h"
#include "utils/rel.h"

#include "src/am/reader.h"
#include "src/am/reader_state.h"
#include "src/am/table.h"
#include "src/base/datum.h"
#include "src/base/decimal.h"
#include "src/format/bloom.h"
#include "src/format/chunk.h"
#include "src/store/fetch.h"

/* A zone is asked for once a partition, so a long default is not copied whole. */
#define DEFAULT_BOUND_BYTES 64

/* Finding an inline partition's bounds would cost as much as scanning it. */
static const FlakeZone unknown_zone = {.has_nulls = true, .has_values = true};

/* The zone of a column that reads as its default. A string is copied to the current context. */
static void
default_zone(TupleDesc descriptor, AttrNumber attribute, FlakeZone *zone)
{
	bool is_null;
	Datum value = getmissingattr(descriptor, attribute, &is_null);
	FlakeType type;
	int scale = 0;

	*zone = (FlakeZone){.has_nulls = is_null, .has_values = !is_null, .has_bounds = !is_null};
	if (is_null)
		return;
	type = flake_attribute_type(TupleDescAttr(descriptor, attribute - 1));
	if (type.kind == FLAKE_INT)
		zone->min.integer = flake_datum_int(&type, value);
	else if (type.kind == FLAKE_FLOAT)
		zone->min.real = flake_datum_float(&type, value);
	else if (type.kind == FLAKE_DECIMAL)
		zone->has_bounds =
			flake_decimal_parse(flake_datum_bytes(&type, value), &zone->min.integer, &scale);
	else
	{
		FlakeString bytes = flake_datum_bytes(&type, value);

		zone->max_is_prefix = bytes.length > DEFAULT_BOUND_BYTES;
		bytes.length = Min(bytes.length, DEFAULT_BOUND_BYTES);
		bytes.data = memcpy(palloc0(bytes.length + FLAKE_PADDING), bytes.data, bytes.length);
		zone->min.bytes = bytes;
	}
	zone->kind = type.kind;
	zone->scale = (uint8) scale;
	zone->max = zone->min;
}

void
flake_reader_zone(FlakeReader *reader, AttrNumber attribute, FlakeZone *zone)
{
	const Column *column = reader->image ? NULL : flake_reader_column(reader, attribute);

	if (column == NULL)
		*zone = unknown_zone;
	else if (column->index >= 0)
		*zone = column->info.zone;
	else
	{
		MemoryContext caller = MemoryContextSwitchTo(reader->summary_context);

		default_zone(reader->descriptor, attribute, zone);
		MemoryContextSwitchTo(caller);
	}
	if (zone->has_bounds)
		flake_reader_check_kind(reader, attribute, zone->kind);
}

void
flake_reader_block_zone(FlakeReader *reader, AttrNumber attribute, int block, FlakeZone *zone)
{
	Column *column = reader->image ? NULL : flake_reader_column(reader, attribute);

	if (column == NULL || column->index < 0)
	{
		flake_reader_zone(reader, attribute, zone);
		return;
	}
	if (column->tree != NULL)
		column = flake_reader_part(reader, column->index);
	flake_chunk_block_zone(flake_reader_head(reader, column), block, zone);
	if (zone->has_bounds)
		flake_reader_check_kind(reader, attribute, zone->kind);
}

void
flake_reader_part_zone(FlakeReader *reader, int chunk, int block, FlakeZone *zone)
{
	flake_chunk_block_zone(flake_reader_head(reader, flake_reader_part(reader, chunk)), block,
						   zone);
}

static void
request_segments(FlakeReader *reader, Column *column, const uint64 *hashes, int count)
{
	const FlakeChunkInfo *info = &column->info;
	Size bytes = flake_bloom_segment_bytes(reader->partition.rows);

	if (column->segments == NULL)
		column->segments =
			flake_arena_zeroed(reader->arena, sizeof(const char *) * info->bloom_segments);
	for (int index = 0; index < count; index++)
	{
		uint32 number = flake_bloom_segment(hashes[index], info->bloom_segments);

		if (column->segments[number] == NULL)
			column->segments[number] =
				flake_fetcher_request(reader->fetcher, info->bloom_offset + bytes * number, bytes);
	}
}

static uint64
look_up(FlakeReader *reader, Column *column, const uint64 *hashes, int count)
{
	uint32 rows = reader->partition.rows;
	uint64 blocks = 0;

	if (column->info.bloom_segments == 0)
		return PG_UINT64_MAX;
	request_segments(reader, column, hashes, count);
	flake_fetcher_wait(reader->fetcher);
	for (int index = 0; index < count; index++)
	{
		uint32 number = flake_bloom_segment(hashes[index], column->info.bloom_segments);
		const char *segment = column->segments[number];

		flake_bloom_check(&reader->identity, column->info.column_id, rows, number, segment);
		blocks |= flake_bloom_blocks(segment, rows, hashes[index]);
	}
	return blocks;
}

uint64
flake_reader_look_up(FlakeReader *reader, AttrNumber attribute, const uint64 *hashes, int count)
{
	return reader->image ? PG_UINT64_MAX
						 : look_up(reader, flake_reader_column(reader, attribute), hashes, count);
}

uint64
flake_reader_look_up_part(FlakeReader *reader, int chunk, const uint64 *hashes, int count)
{
	return look_up(reader, flake_reader_part(reader, chunk), hashes, count);
}

bool
flake_partition_has_bloom(const FlakePartition *partition, AttrNumber attribute)
{
	int index = flake_summary_find(partition->summary, flake_column_id(attribute));
	FlakeChunkInfo info = {0};

	if (index >= 0)
		flake_summary_chunk(partition->summary, index, &info);
	return info.bloom_segments > 0;
}

void
flake_partition_zone(Relation relation, const FlakePartition *partition, AttrNumber attribute,
					 FlakeZone *zone)
{
	FlakeChunkInfo info;
	int index;

	if (partition->summary == NULL)
	{
		*zone = unknown_zone;
		return;
	}
	index = flake_summary_find(partition->summary, flake_column_id(attribute));
	if (index < 0)
	{
		default_zone(RelationGetDescr(relation), attribute, zone);
		return;
	}
	flake_summary_chunk(partition->summary, index, &info);
	*zone = info.zone;
}
