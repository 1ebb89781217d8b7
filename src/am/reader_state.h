/*
 * The inside of a reader, for reader.c and reader_zones.c.
 */
#ifndef FLAKE_READER_STATE_H
#define FLAKE_READER_STATE_H

#include "src/am/reader.h"
#include "src/format/chunk.h"
#include "src/store/fetch.h"

/* The block of a part that was last searched. */
typedef struct SharedBlock
{
	int number;
	FlakeVector rows;  /* all of them; without lanes until it is searched again */
	FlakeArena *arena; /* NULL until the first search */
} SharedBlock;

/* What is known and loaded of one attribute in the open partition, or of one part of a jsonb. */
typedef struct Column
{
	int index; /* of its chunk, or -1 if it was added later */
	FlakeChunkInfo info;
	const FlakePathTree *tree; /* if it is shredded, in which case only its parts are read */
	bool dense;				   /* it is expected to be decoded in most blocks */
	const char *head;		   /* or NULL until it is requested */
	bool whole;				   /* the blocks were requested with the head, and follow it */
	FlakeChunk *chunk;
	const char **blocks; /* unless "whole": where each requested block is */
	uint64 requested;
	SharedBlock shared;
	uint64 decoded;
	const char **segments; /* of its Bloom filter: where each requested one is */
} Column;

typedef struct Attribute
{
	FlakeType type; /* looked up when first needed */
	bool dense;		/* most wanted blocks of the last partition were decoded */
	Column *column; /* or NULL until it is needed in the open partition */
} Attribute;

struct FlakeReader
{
	TupleDesc descriptor;
	FlakeFetcher *fetcher;
	MemoryContext context;
	Attribute *attributes; /* by number */

	FlakePartitionRef partition;
	FlakeIdentity identity;
	uint64 wanted;
	const FlakeSummary *summary; /* or NULL until the header is read */
	MemoryContext summary_context;
	FlakeArena *arena; /* columns, chunks and cursors */
	Column **parts;	   /* by chunk; NULL until one is needed */
	List *to_prefetch; /* of Column, in "summary_context" */

	const FlakeInlineImage *image;	/* or NULL unless the partition is inline */
	FlakeInlineCursor *inline_rows; /* or NULL until a column is decoded */
};

/* Of the open partition, whose header these read if need be. */
extern Column *flake_reader_column(FlakeReader *reader, AttrNumber number);
extern Column *flake_reader_part(FlakeReader *reader, int chunk);

/* Waits for the chunk's head. */
extern const FlakeChunk *flake_reader_head(FlakeReader *reader, Column *column);

/* Reports damage unless such values fit the attribute's type. */
extern void flake_reader_check_kind(FlakeReader *reader, AttrNumber number, FlakeKind stored);

#endif
