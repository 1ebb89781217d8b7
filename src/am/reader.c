/*
 * Reads the columns of one partition at a time.
 *
 * A chunk is read in one piece when most of it is wanted. Otherwise its head is read first, and
 * then runs of wanted blocks. A column that was not prefetched is read a block at a time, until it
 * turns out to be decoded in most blocks.
 */
#include "postgres.h"

#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "src/am/reader.h"
#include "src/am/reader_state.h"
#include "src/am/table.h"
#include "src/base/datum.h"
#include "src/format/chunk.h"
#include "src/format/json/assemble.h"
#include "src/store/fetch.h"

/* Copying this many more bytes costs about as much as another read. */
#define CHEAP_BYTES (16 * 1024)

/* A column is not taken for densely used on the evidence of fewer blocks. */
#define DENSE_EVIDENCE 3

/* Other blocks of a part are likely to follow one of which so many rows are wanted. */
#define DENSE_PART_ROWS 32

/* Parsing the entries of so many costs as much as scanning one of them. */
#define MANY_CHUNKS 32

/* The hidden column's place among the attributes. */
#define LINEAGE 0

static uint64
block_bit(int block)
{
	return UINT64CONST(1) << block;
}

FlakeReader *
flake_reader_create(Relation relation)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "flake reader", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	FlakeReader *reader = palloc0(sizeof(FlakeReader));

	reader->context = context;
	reader->descriptor = RelationGetDescr(relation);
	reader->attributes = palloc0(sizeof(Attribute) * (reader->descriptor->natts + 1));
	reader->identity.table_name = pstrdup(RelationGetRelationName(relation));
	reader->fetcher = flake_fetcher_create(relation);
	reader->summary_context = AllocSetContextCreate(context, "flake summary", ALLOCSET_SMALL_SIZES);
	reader->arena = flake_arena_create(context);
	MemoryContextSwitchTo(caller);
	return reader;
}

void
flake_reader_use_descriptor(FlakeReader *reader, TupleDesc descriptor)
{
	pfree(reader->attributes);
	reader->descriptor = descriptor;
	reader->attributes =
		MemoryContextAllocZero(reader->context, sizeof(Attribute) * (descriptor->natts + 1));
}

void
flake_reader_close(FlakeReader *reader)
{
	MemoryContextDelete(reader->context);
}

/* Are "some" at least half of "all"? */
static bool
is_most(uint64 some, uint64 all)
{
	return 2 * pg_popcount64(some) >= pg_popcount64(all);
}

static void
forget_columns(FlakeReader *reader)
{
	for (int number = LINEAGE; number <= reader->descriptor->natts; number++)
	{
		Attribute *attribute = &reader->attributes[number];

		attribute->dense = attribute->column != NULL &&
						   pg_popcount64(attribute->column->decoded) >= DENSE_EVIDENCE &&
						   is_most(attribute->column->decoded, reader->wanted);
		attribute->column = NULL;
	}
	reader->summary = NULL;
	reader->parts = NULL;
	reader->to_prefetch = NIL;
	MemoryContextReset(reader->summary_context);
}

static void
turn_to_partition(FlakeReader *reader, const FlakePartitionRef *partition)
{
	if (reader->summary != NULL)
		forget_columns(reader);
	flake_arena_reset(reader->arena);
	reader->image = NULL;
	reader->inline_rows = NULL;
	reader->partition = *partition;
	reader->identity.store_id = partition->store_id;
	reader->identity.partition_id = partition->id;
}

void
flake_reader_open(FlakeReader *reader, const FlakePartitionRef *partition, uint64 blocks)
{
	/* A partition never changes, so a rescan or a fetch of another row keeps what was read. */
	if (reader->summary == NULL || partition->store_id != reader->partition.store_id ||
		partition->id != reader->partition.id ||
		!flake_locations_equal(&partition->location, &reader->partition.location))
		turn_to_partition(reader, partition);
	reader->wanted = blocks & flake_all_blocks(partition->rows);
}

void
flake_reader_open_inline(FlakeReader *reader, const FlakePartitionRef *partition,
						 const FlakeInlineImage *image)
{
	turn_to_partition(reader, partition);
	reader->image = image;
	reader->wanted = 0;
}

void
flake_reader_offer_summary(FlakeReader *reader, const FlakeSummary *summary)
{
	if (reader->summary != NULL || summary == NULL ||
		(flake_summary_chunk_count(summary) < MANY_CHUNKS &&
		 !flake_location_is_object(reader->partition.location)))
		return;
	flake_fetcher_open(reader->fetcher, &reader->identity, reader->partition.location);
	reader->summary = summary;
}

void
flake_reader_narrow(FlakeReader *reader, uint64 blocks)
{
	reader->wanted &= blocks;
}

const FlakeSummary *
flake_open_stored_summary(const FlakeIdentity *identity, const FlakePartitionRef *partition,
						  const char *header)
{
	const FlakeSummary *summary = flake_summary_open(identity, header, partition->header_bytes);

	if (flake_summary_rows(summary) != partition->rows)
		flake_damaged(identity, psprintf("%u rows where the catalog counts %u",
										 flake_summary_rows(summary), partition->rows));
	return summary;
}

static void
read_summary(FlakeReader *reader)
{
	const FlakePartitionRef *partition = &reader->partition;
	const char *header;
	MemoryContext caller;

	flake_fetcher_open(reader->fetcher, &reader->identity, partition->location);
	header = flake_fetcher_request(reader->fetcher, 0, partition->header_bytes);
	flake_fetcher_wait(reader->fetcher);

	caller = MemoryContextSwitchTo(reader->summary_context);
	reader->summary = flake_open_stored_summary(&reader->identity, partition, header);
	MemoryContextSwitchTo(caller);
}

Column *
flake_reader_column(FlakeReader *reader, AttrNumber number)
{
	Column *column;

	Assert(number >= LINEAGE && number <= reader->descriptor->natts);
	if (likely(reader->attributes[number].column != NULL))
		return reader->attributes[number].column;
	if (reader->summary == NULL)
		read_summary(reader);
	column = flake_arena_zeroed(reader->arena, sizeof(Column));
	column->index = flake_summary_find(
		reader->summary, number == LINEAGE ? FLAKE_LINEAGE_COLUMN : flake_column_id(number));
	if (column->index >= 0)
		flake_summary_chunk(reader->summary, column->index, &column->info);
	column->tree = flake_summary_tree(reader->summary, column->index);
	column->dense = reader->attributes[number].dense;
	return reader->attributes[number].column = column;
}

const FlakeSummary *
flake_reader_summary(FlakeReader *reader)
{
	if (reader->summary == NULL && reader->image == NULL)
		read_summary(reader);
	return reader->summary;
}

Column *
flake_reader_part(FlakeReader *reader, int chunk)
{
	const FlakeSummary *summary = flake_reader_summary(reader);

	if (reader->parts == NULL)
		reader->parts = flake_arena_zeroed(reader->arena,
										   sizeof(Column *) * flake_summary_chunk_count(summary));
	if (reader->parts[chunk] == NULL)
	{
		Column *part = flake_arena_zeroed(reader->arena, sizeof(Column));

		part->index = chunk;
		flake_summary_chunk(summary, chunk, &part->info);
		reader->parts[chunk] = part;
	}
	return reader->parts[chunk];
}

/* Requests the chunk's head, and with it all blocks if few bytes lie outside of "blocks". */
static void
request_head(FlakeReader *reader, Column *column, uint64 blocks)
{
	const FlakeChunkInfo *info = &column->info;
	uint64 all = flake_all_blocks(reader->partition.rows);
	uint64 unwanted_bytes =
		(info->bytes - info->head_bytes) / pg_popcount64(all) * pg_popcount64(all & ~blocks);
	bool whole = unwanted_bytes <= CHEAP_BYTES || unwanted_bytes <= info->bytes / 4;

	if (column->head != NULL)
		return;
	column->head = flake_fetcher_request(reader->fetcher, info->offset,
										 whole ? info->bytes : info->head_bytes);
	column->whole = whole;
	column->requested = whole ? all : 0;
}

static FlakeChunk *
open_chunk(FlakeReader *reader, Column *column)
{
	if (column->chunk == NULL)
	{
		flake_fetcher_wait(reader->fetcher);
		column->chunk = flake_chunk_open(&reader->identity, reader->summary, column->index,
										 column->head, reader->arena);
	}
	return column->chunk;
}

const FlakeChunk *
flake_reader_head(FlakeReader *reader, Column *column)
{
	request_head(reader, column, 0);
	return open_chunk(reader, column);
}

/* The last block of the read that starts at "first": it bridges gaps that are cheap to copy. */
static int
run_end(const FlakeChunk *chunk, uint64 blocks, int first)
{
	int last = first;

	while ((blocks &= ~block_bit(last)) != 0)
	{
		int next = pg_rightmost_one_pos64(blocks);

		if (flake_chunk_block_offset(chunk, next) - flake_chunk_block_offset(chunk, last + 1) >
			CHEAP_BYTES)
			break;
		last = next;
	}
	return last;
}

static void
request_blocks(FlakeReader *reader, Column *column, uint64 blocks)
{
	while ((blocks &= ~column->requested) != 0)
	{
		const FlakeChunk *chunk = open_chunk(reader, column);
		int first = pg_rightmost_one_pos64(blocks);
		int last = run_end(chunk, blocks, first);
		uint64 start = flake_chunk_block_offset(chunk, first);
		const char *bytes = flake_fetcher_request(
			reader->fetcher, start, flake_chunk_block_offset(chunk, last + 1) - start);

		if (column->blocks == NULL)
			column->blocks = flake_arena_array(reader->arena, const char *, FLAKE_PARTITION_BLOCKS);
		for (int block = first; block <= last; block++)
		{
			column->blocks[block] = bytes + (flake_chunk_block_offset(chunk, block) - start);
			column->requested |= block_bit(block);
		}
	}
}

static void
plan_prefetch(FlakeReader *reader, Column *column)
{
	MemoryContext caller = MemoryContextSwitchTo(reader->summary_context);

	reader->to_prefetch = lappend(reader->to_prefetch, column);
	MemoryContextSwitchTo(caller);
}

void
flake_reader_prefetch_part(FlakeReader *reader, int chunk)
{
	plan_prefetch(reader, flake_reader_part(reader, chunk));
}

/* Converted strings are no part of the documents. */
static void
plan_document_prefetch(FlakeReader *reader, const FlakePathTree *tree)
{
	for (const FlakePathNode *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
		for (FlakePart part = 0; part < FLAKE_PARTS; part++)
			if (flake_node_has(node, part) && part != FLAKE_PART_CONVERTED)
				flake_reader_prefetch_part(reader, node->chunks[part]);
}

void
flake_reader_prefetch(FlakeReader *reader, const Bitmapset *attributes)
{
	ListCell *cell;

	if (reader->wanted == 0)
		return;
	for (int number = 1; number <= reader->descriptor->natts; number++)
	{
		Column *column;

		if (!reader->attributes[number].dense && !bms_is_member(number, attributes))
			continue;
		column = flake_reader_column(reader, (AttrNumber) number);
		if (column->tree != NULL)
			plan_document_prefetch(reader, column->tree);
		else if (column->index >= 0)
			plan_prefetch(reader, column);
	}
	foreach(cell, reader->to_prefetch)
		request_head(reader, lfirst(cell), reader->wanted);

	/* All heads are opened before any block is requested, or each would wait for those blocks. */
	foreach(cell, reader->to_prefetch)
		if (!((Column *) lfirst(cell))->whole)
			open_chunk(reader, lfirst(cell));
	foreach(cell, reader->to_prefetch)
		request_blocks(reader, lfirst(cell), reader->wanted);
	list_free(reader->to_prefetch);
	reader->to_prefetch = NIL;
	flake_fetcher_submit(reader->fetcher);
}

/* The blocks to read when "block" is decoded and was not prefetched. */
static uint64
blocks_to_read(const FlakeReader *reader, const Column *column, int block)
{
	uint64 earlier = block_bit(block) - 1;
	uint64 decoded = column->decoded & earlier;

	if (column->dense ||
		(pg_popcount64(decoded) >= DENSE_EVIDENCE && is_most(decoded, reader->wanted & earlier)))
		return block_bit(block) | (reader->wanted & ~earlier);
	return block_bit(block);
}

static const char *
block_bytes(FlakeReader *reader, Column *column, int block)
{
	const FlakeChunk *chunk;

	if ((column->requested & block_bit(block)) == 0)
	{
		uint64 blocks = blocks_to_read(reader, column, block);

		request_head(reader, column, blocks);
		request_blocks(reader, column, blocks);
	}
	chunk = open_chunk(reader, column);
	column->decoded |= block_bit(block);
	if (column->whole)
		return column->head + (flake_chunk_block_offset(chunk, block) - column->info.offset);
	flake_fetcher_wait(reader->fetcher);
	return column->blocks[block];
}

typedef struct PartSource
{
	FlakePartSource source;
	FlakeReader *reader;
	int block;
	FlakePick pick;
} PartSource;

static FlakeVector
load_part(const FlakePartSource *source, int chunk)
{
	const PartSource *rows = (const PartSource *) source;
	Column *part = flake_reader_part(rows->reader, chunk);
	const char *bytes;

	part->dense |= source->count >= DENSE_PART_ROWS;
	bytes = block_bytes(rows->reader, part, rows->block);
	return flake_chunk_pick(part->chunk, rows->block, bytes, rows->pick, source->arena);
}

const FlakePartSource *
flake_reader_parts(FlakeReader *reader, const FlakePathTree *tree, int block, FlakePick pick,
				   FlakeArena *arena)
{
	PartSource *rows = flake_arena_array(arena, PartSource, 1);

	*rows =
		(PartSource){{tree, &reader->identity, pick.count, arena, load_part}, reader, block, pick};
	return &rows->source;
}

FlakeVector
flake_reader_share_part(const FlakePartSource *source, int chunk)
{
	const PartSource *wanted = (const PartSource *) source;
	FlakeReader *reader = wanted->reader;
	Column *part = flake_reader_part(reader, chunk);
	SharedBlock *shared = &part->shared;

	if (shared->arena == NULL || shared->number != wanted->block)
	{
		FlakeArena *arena =
			shared->arena ? shared->arena : flake_arena_create(reader->summary_context);

		flake_arena_reset(arena);
		*shared = (SharedBlock){.number = wanted->block, .arena = arena};
		return load_part(source, chunk);
	}
	if (shared->rows.lanes == NULL)
	{
		FlakePick all = {.count = flake_rows_in_block(reader->partition.rows, wanted->block)};

		shared->rows =
			flake_chunk_pick(part->chunk, wanted->block, block_bytes(reader, part, wanted->block),
							 all, shared->arena);
	}
	return flake_vector_gather(&shared->rows, wanted->pick.positions, source->count, source->arena);
}

static const FlakeType *
attribute_type(FlakeReader *reader, AttrNumber number)
{
	FlakeType *type = &reader->attributes[number].type;

	if (unlikely(!OidIsValid(type->oid)))
		*type = flake_attribute_type(TupleDescAttr(reader->descriptor, number - 1));
	return type;
}

void
flake_report_wrong_kind(const FlakeIdentity *identity, TupleDesc descriptor, AttrNumber attribute)
{
	flake_damaged(identity, psprintf("values that do not fit the type of column \"%s\"",
									 NameStr(TupleDescAttr(descriptor, attribute - 1)->attname)));
}

void
flake_reader_check_kind(FlakeReader *reader, AttrNumber number, FlakeKind stored)
{
	if (unlikely(!flake_kind_fits(attribute_type(reader, number), stored)))
		flake_report_wrong_kind(&reader->identity, reader->descriptor, number);
}

static FlakeInlineCursor *
inline_rows(FlakeReader *reader)
{
	if (reader->inline_rows == NULL)
		reader->inline_rows = flake_inline_cursors(&reader->identity, reader->image, reader->arena);
	return reader->inline_rows;
}

static FlakeVector
decode_inline(FlakeReader *reader, AttrNumber attribute, const FlakePosition *positions, int count,
			  FlakeArena *arena)
{
	return flake_inline_decode(
		inline_rows(reader), flake_column_id(attribute), attribute_type(reader, attribute),
		flake_missing_value(reader->descriptor, attribute), positions, count, arena);
}

FlakeVector
flake_reader_pick(FlakeReader *reader, AttrNumber attribute, int block, FlakePick pick,
				  FlakeArena *arena)
{
	Column *column;
	const char *bytes;
	FlakeVector vector;

	Assert(block >= 0 && block < flake_blocks_of(reader->partition.rows));
	if (reader->image != NULL)
		return decode_inline(reader, attribute, pick.positions, pick.count, arena);
	column = flake_reader_column(reader, attribute);
	if (column->index < 0)
	{
		NullableDatum missing = flake_missing_value(reader->descriptor, attribute);

		return flake_vector_constant(attribute_type(reader, attribute), missing.value,
									 missing.isnull, pick.count, arena);
	}
	if (column->tree != NULL)
	{
		flake_reader_check_kind(reader, attribute, FLAKE_BYTES);
		column->decoded |= block_bit(block);
		return flake_assemble(flake_reader_parts(reader, column->tree, block, pick, arena),
							  column->tree->nodes, NULL);
	}
	bytes = block_bytes(reader, column, block);
	vector = flake_chunk_pick(column->chunk, block, bytes, pick, arena);
	flake_reader_check_kind(reader, attribute, vector.kind);
	return vector;
}

FlakeVector
flake_reader_lineage(FlakeReader *reader, int block, const FlakePosition *positions, int count,
					 FlakeArena *arena)
{
	Column *column;
	const char *bytes;
	FlakeVector vector;

	if (reader->image != NULL)
		return flake_inline_decode(inline_rows(reader), FLAKE_LINEAGE_COLUMN, &FLAKE_LINEAGE_TYPE,
								   (NullableDatum){.isnull = true}, positions, count, arena);
	column = flake_reader_column(reader, LINEAGE);
	if (column->index < 0)
		return flake_vector_constant(&FLAKE_LINEAGE_TYPE, (Datum) 0, true, count, arena);
	bytes = block_bytes(reader, column, block);
	vector = flake_chunk_decode(column->chunk, block, bytes, positions, count, arena);
	flake_check_lineage_kind(&reader->identity, vector.kind);
	return vector;
}

void
flake_check_lineage_kind(const FlakeIdentity *identity, FlakeKind stored)
{
	if (stored != FLAKE_INT)
		flake_damaged(identity, "a lineage that is no integer");
}
