/*
 * A chunk while it is encoded: from a builder's column to blocks, then to a head and an entry.
 */
#ifndef FLAKE_DRAFT_H
#define FLAKE_DRAFT_H

#include "src/format/staging.h"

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
	uint64 *text_hashes; /* the sketch's, of each row that is not NULL; NULL for few values */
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
extern void flake_draft_numerics(FlakeDraft *draft, const FlakeStagedColumn *column);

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

#endif
