/*
 * Where the records of COPY's text and CSV formats end.
 *
 * A record ends with a line feed that is neither quoted nor escaped. Whether a carriage return must
 * or must not precede it is checked by whoever parses the record.
 */
#ifndef FLAKE_SPLIT_H
#define FLAKE_SPLIT_H

#include "commands/copy.h"

typedef struct FlakeDialect
{
	bool is_csv;
	char delimiter;
	char quote; /* in text format, both are the backslash */
	char escape;
} FlakeDialect;

/* How far the search in one record has come. Starts zeroed. */
typedef struct FlakeRecord
{
	Size length;
	bool is_in_quotes;
	uint32 quoted_feeds;
	uint32 quoted_returns;
} FlakeRecord;

typedef enum FlakeSplit
{
	FLAKE_SPLIT_FOUND,		/* the length includes the line feed */
	FLAKE_SPLIT_INCOMPLETE, /* call again with more text */
	FLAKE_SPLIT_END_MARKER	/* it may hold one: that depends on the server's version */
} FlakeSplit;

extern FlakeDialect flake_dialect(const CopyFormatOptions *options);

/* The text is padded. */
extern FlakeSplit flake_split(FlakeDialect dialect, const char *start, const char *end,
							  FlakeRecord *record);

#endif
