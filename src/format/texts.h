/*
 * Streams of 1 to FLAKE_BATCH_ROWS byte strings: the values of a block, or entries of a dictionary.
 */
#ifndef FLAKE_TEXTS_H
#define FLAKE_TEXTS_H

#include "src/format/stream.h"

/* Adjacent strings, followed by FLAKE_PADDING readable bytes. */
typedef struct FlakeTexts
{
	const char *bytes;
	const uint32 *offsets; /* count + 1 of them */
	uint32 count;
} FlakeTexts;

typedef struct FlakeSymbols FlakeSymbols;
typedef struct FlakeMatcher FlakeMatcher;

/* How the strings of one chunk are compressed. */
typedef struct FlakeTextPlan
{
	FlakeEncoding encoding;

	/* For FLAKE_ENCODING_SYMBOLS. */
	FlakeString table;
	const FlakeSymbols *symbols;
	FlakeMatcher *matcher;
} FlakeTextPlan;

/* Names a column over its partitions, which tend to suit the same symbol table. */
typedef struct FlakeColumnKey
{
	uint64 store_id;
	uint32 column_id;
} FlakeColumnKey;

/* What a decoder needs besides the stream. */
typedef struct FlakeTextSource
{
	const FlakeSymbols *symbols; /* or NULL */
	FlakeArena *arena;
} FlakeTextSource;

static inline FlakeString
flake_text_at(FlakeTexts texts, Size index)
{
	return (FlakeString){texts.bytes + texts.offsets[index],
						 texts.offsets[index + 1] - texts.offsets[index]};
}

static inline FlakeString
flake_texts_bytes(FlakeTexts texts)
{
	return (FlakeString){texts.bytes + texts.offsets[0],
						 texts.offsets[texts.count] - texts.offsets[0]};
}

static inline FlakeTexts
flake_texts_block(FlakeTexts texts, int block)
{
	return (FlakeTexts){texts.bytes, texts.offsets + (Size) block * FLAKE_BATCH_ROWS,
						flake_rows_in_block(texts.count, block)};
}

/* Chooses from a sample of any number of strings. */
extern FlakeTextPlan flake_texts_plan(FlakeTexts texts, FlakeColumnKey column, FlakeArena *arena);

extern void flake_texts_encode(FlakeTexts texts, const FlakeTextPlan *plan, FlakeOutput *buffer);

/* Returns whether the stream is constant. */
extern bool flake_texts_decode(FlakeCursor *cursor, FlakePick pick, const FlakeTextSource *source,
							   FlakeString *strings);

/* Moves past a stream of "rows" strings, and decodes none. */
extern void flake_texts_skip(FlakeCursor *cursor, int rows, const FlakeSymbols *symbols);

#endif
