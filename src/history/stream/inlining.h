/*
 * Where a stream's rows are just some rows of its tables, the source's query takes the place of
 * flake.read_stream(). The engine then scans those rows as it would the tables.
 */
#ifndef FLAKE_STREAM_INLINING_H
#define FLAKE_STREAM_INLINING_H

#include "src/history/stream/definition.h"

/*
 * A query for the stream's columns, of which only those at these positions have values; or NULL.
 * For a standard stream it gives all rows while none is deleted, and otherwise none.
 */
extern Query *flake_inlined_stream(const FlakeStream *stream, Bitmapset *columns);

/* The UNION ALL of such a query and of a function's entry with the same columns. */
extern Query *flake_inlined_with_rest(Query *inlined, RangeTblEntry *rest);

extern void flake_stream_inlining_init(void);

#endif
