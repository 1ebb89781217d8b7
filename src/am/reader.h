/*
 * Reads the columns of one partition at a time: joins the store's I/O to the format's decoders.
 * Nothing is read until it is asked for, so a scan that needs no column does no I/O.
 */
#ifndef FLAKE_READER_H
#define FLAKE_READER_H

#include "access/htup_details.h"
#include "nodes/bitmapset.h"

#include "src/catalog/manifest.h"
#include "src/format/stream.h"

typedef struct FlakeReader FlakeReader;

/* Lives in the current memory context. Reads in flight are reaped before that is freed. */
extern FlakeReader *flake_reader_create(Relation relation);

/*
 * Reads with this descriptor's types and defaults and not the relation's, as a scan must while
 * ALTER TABLE rewrites the table. Call it before the first partition is opened.
 */
extern void flake_reader_use_descriptor(FlakeReader *reader, TupleDesc descriptor);

/*
 * Turns to a partition, of which only "blocks" (a bit each) will be decoded. Earlier vectors and
 * zones become invalid, and their memory is reused.
 */
extern void flake_reader_open(FlakeReader *reader, const FlakePartitionRef *partition,
							  uint64 blocks);

/*
 * Turns to an inline partition, whose one block is then decoded like any other. The image, or a
 * copy of it, must stay while it is open. Narrowing and prefetching it do nothing, and its zones
 * rule nothing out.
 */
extern void flake_reader_open_inline(FlakeReader *reader, const FlakePartitionRef *partition,
									 const FlakeInlineImage *image);

/*
 * Lends it the catalog's copy of the open partition's header, if there is one, for as long as that
 * partition is open. It takes one that is long, as those with shredded jsonb are, and an
 * object's.
 */
extern void flake_reader_offer_summary(FlakeReader *reader, const FlakeSummary *summary);

/* Gives up blocks that were pruned since the partition was opened. */
extern void flake_reader_narrow(FlakeReader *reader, uint64 blocks);

/* Starts reading these attributes' wanted blocks in one batch, and does not wait for the disk. */
extern void flake_reader_prefetch(FlakeReader *reader, const Bitmapset *attributes);

/* Of the whole partition. Reads only its header. */
extern void flake_reader_zone(FlakeReader *reader, AttrNumber attribute, FlakeZone *zone);

/*
 * The blocks that may have a value with one of these hashes (see format/bloom.h), a bit each. All
 * bits are set if the attribute has no Bloom filter.
 */
extern uint64 flake_reader_look_up(FlakeReader *reader, AttrNumber attribute, const uint64 *hashes,
								   int count);

/* Reads only the head of the attribute's chunk. A column added later has its default's zone. */
extern void flake_reader_block_zone(FlakeReader *reader, AttrNumber attribute, int block,
									FlakeZone *zone);

/*
 * The picked rows of a block. A column that was added after the partition was written
 * reads as its default. The vector is valid until "arena" is reset or another partition is opened.
 */
extern FlakeVector flake_reader_pick(FlakeReader *reader, AttrNumber attribute, int block,
									 FlakePick pick, FlakeArena *arena);

static inline FlakeVector
flake_reader_decode(FlakeReader *reader, AttrNumber attribute, int block,
					const FlakePosition *positions, int count, FlakeArena *arena)
{
	return flake_reader_pick(reader, attribute, block,
							 (FlakePick){.count = count, .positions = positions}, arena);
}

/* The same for the hidden column, in which a row is NULL if its lineage is implied. */
extern FlakeVector flake_reader_lineage(FlakeReader *reader, int block,
										const FlakePosition *positions, int count,
										FlakeArena *arena);

/* The open partition's header, which this reads if need be; NULL if it is inline. */
extern const FlakeSummary *flake_reader_summary(FlakeReader *reader);

/*
 * The chunks of shredded jsonb are named by their indexes in that summary. These do for one of them
 * what their namesakes above do for an attribute. A prefetch starts with the next one of
 * attributes.
 */
extern void flake_reader_prefetch_part(FlakeReader *reader, int chunk);
extern void flake_reader_part_zone(FlakeReader *reader, int chunk, int block, FlakeZone *zone);
extern uint64 flake_reader_look_up_part(FlakeReader *reader, int chunk, const uint64 *hashes,
										int count);

/* The picked rows of a block of the column with this tree. It lasts as long as "arena". */
extern const struct FlakePartSource *flake_reader_parts(FlakeReader *reader,
														const FlakePathTree *tree, int block,
														FlakePick pick, FlakeArena *arena);

/*
 * Loads a chunk of such a source that many callers may search. They share its decoded block, so the
 * result lasts only until another block of the chunk is asked for.
 */
extern FlakeVector flake_reader_share_part(const struct FlakePartSource *source, int chunk);

/* Waits for reads in flight and frees the reader. */
extern void flake_reader_close(FlakeReader *reader);

/*
 * The zone of an attribute in a whole partition, also of one that it does not store. No I/O. An
 * inline partition's has NULLs, values and no bounds.
 */
extern void flake_partition_zone(Relation relation, const FlakePartition *partition,
								 AttrNumber attribute, FlakeZone *zone);

/* The partition must have a summary. */
extern bool flake_partition_has_bloom(const FlakePartition *partition, AttrNumber attribute);

/* Checks a header that was read from the store. The result is in the current memory context. */
extern const FlakeSummary *flake_open_stored_summary(const FlakeIdentity *identity,
													 const FlakePartitionRef *partition,
													 const char *header);

/* Values of another kind would be taken for pointers, or pointers for values. */
static inline bool
flake_kind_fits(const FlakeType *type, FlakeKind stored)
{
	return stored == type->kind || (type->kind == FLAKE_DECIMAL && stored == FLAKE_BYTES);
}

extern void flake_report_wrong_kind(const FlakeIdentity *identity, TupleDesc descriptor,
									AttrNumber attribute) __attribute__((noreturn, cold));

extern void flake_check_lineage_kind(const FlakeIdentity *identity, FlakeKind stored);

/* What an attribute reads as in rows that were written before it was added. */
static inline NullableDatum
flake_missing_value(TupleDesc descriptor, AttrNumber attribute)
{
	NullableDatum missing;

	missing.value = getmissingattr(descriptor, attribute, &missing.isnull);
	return missing;
}

static inline uint64
flake_all_blocks(uint32 rows)
{
	return PG_UINT64_MAX >> (FLAKE_PARTITION_BLOCKS - flake_blocks_of(rows));
}

/*
 * The visible rows of a block: returns how many, and sets "positions" to them, or to NULL if they
 * are all of its rows. "hidden" is as in FlakePartition.
 */
extern int flake_block_visible_rows(uint32 partition_rows, const uint64 *hidden, int block,
									FlakeArena *arena, const FlakePosition **positions);

/* What it stores, in pages or inline. */
extern uint64 flake_partition_bytes(const FlakePartition *partition);

/* Those of a partition's "blocks" that have a visible row. A stream's may be few. */
extern uint64 flake_visible_blocks(const FlakePartition *partition, uint64 blocks);

/* Sets the numbers of the rows at "positions" of a block. */
extern void flake_block_row_numbers(const FlakePartition *partition, int block,
									const FlakePosition *positions, int count, uint64 *numbers);

#endif
