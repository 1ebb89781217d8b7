/*
 * A chunk while it is encoded: from a builder's column to blocks, then to a head and an entry.
 */
#ifndef FLAKE_DRAFT_H
#define FLAKE_DRAFT_H

#include "src/format/builder.h"
#include "src/format/texts.h"

/* A builder's rows of one column. */
typedef struct FlakeStagedColumn
{
	FlakeColumnSpec spec;

	/* By value: the low type.length bytes of each Datum. Otherwise rows + 1 offsets in "bytes". */
	char *lanes;
	bool *nulls; /* NULL until the first NULL */
	char *bytes;
	Size byte_capacity;
} FlakeStagedColumn;

/* A builder's columns, by ascending id. */
extern const FlakeStagedColumn *flake_builder_columns(const FlakeBuilder *builder, int *count);

typedef struct FlakeDraftBlock
{
	uint32 end;
	bool has_row_scales;
	FlakeZone zone; /* with strings uncut */
} FlakeDraftBlock;

typedef struct FlakeDraft
{
	const FlakeIdentity *identity;
	const FlakeColumnSpec *spec;
	uint32 rows;
	int block_count;
	const bool *nulls; /* or NULL if there is none */
	uint32 null_count;
	uint64 value_bytes;
	FlakeKind kind;
	uint8 scale;
	FlakeSketch sketch;
	uint64 *text_hashes; /* the sketch's, of each row that is not NULL */
	FlakeZone collated;	 /* only its collated bounds are used */

	FlakeArena *arena; /* reset for each column */
	FlakeOutput blocks;
	FlakeOutput sections; /* of the head */
	FlakeOutput scratch;
	FlakeOutput blooms; /* of all columns so far */
	FlakeDraftBlock block[FLAKE_PARTITION_BLOCKS];
} FlakeDraft;

/* One draft serves all columns of a partition in turn. It lives in the current memory context. */
extern FlakeDraft *flake_draft_create(const FlakeIdentity *identity, uint32 rows);

/* Returns a column's chunk, allocated in "context", and appends its entry to "header". */
extern FlakeString flake_draft_encode(FlakeDraft *draft, const FlakeStagedColumn *column,
									  FlakeOutput *header, MemoryContext context);

/* Writes the block's NULLs. True if it has values, which the caller then writes and bounds. */
extern bool flake_draft_begin_block(FlakeDraft *draft, int block);
extern void flake_draft_end_block(FlakeDraft *draft, int block);

/* These write every block, and set the sketch. The column has a value that is not NULL. */
extern void flake_draft_by_value(FlakeDraft *draft, const char *lanes);
extern void flake_draft_texts(FlakeDraft *draft, FlakeTexts texts);

/* False, with nothing written, unless all the numerics fit integers of one scale. */
extern bool flake_draft_decimals(FlakeDraft *draft, FlakeTexts numerics);

/* Do most blocks lie wholly above or below the one before? Not for floats. */
extern bool flake_draft_is_clustered(const FlakeDraft *draft);

/* After the blocks. Where it pays, adds a filter to "blooms" and its section to "header". */
extern void flake_draft_bloom(FlakeDraft *draft, const FlakeStagedColumn *column,
							  FlakeOutput *header);

static inline bool
flake_draft_is_null(const FlakeDraft *draft, Size row)
{
	return draft->nulls != NULL && draft->nulls[row];
}

static inline bool
flake_kind_is_by_value(FlakeKind kind)
{
	return kind == FLAKE_INT || kind == FLAKE_FLOAT;
}

#endif
