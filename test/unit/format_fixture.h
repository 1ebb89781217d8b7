/*
 * What the format's tests share: the rows of a query, and a partition made of them.
 */
#ifndef FLAKE_FORMAT_FIXTURE_H
#define FLAKE_FORMAT_FIXTURE_H

#include "access/tupdesc.h"
#include "common/pg_prng.h"
#include "fmgr.h"

#include "src/format/builder.h"

#define TEST_FUNCTION(name)                                                                        \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                                               \
	PG_FUNCTION_INFO_V1(name)

#define CHECK(condition) ((condition) ? (void) 0 : fixture_fail(#condition, __FILE__, __LINE__))

typedef struct Rows
{
	TupleDesc descriptor;
	int columns;
	FlakeColumnSpec *specs;
	uint32 count;
	Datum *values; /* row by row */
	bool *nulls;
} Rows;

/* A partition in one piece, followed by padding. */
typedef struct Partition
{
	char *bytes;
	uint64 length;
	uint32 header_bytes;
} Partition;

extern const FlakeIdentity fixture_identity;

extern void fixture_fail(const char *condition, const char *file, int line)
	__attribute__((noreturn));

/* Runs the query in the first argument. The rows stay until SPI_finish(). */
extern Rows fixture_rows(FunctionCallInfo fcinfo);

extern Rows fixture_slice(Rows rows, uint32 first, uint32 count);

/* Appends rows until the builder is full, and returns how many. */
extern uint32 fixture_append(FlakeBuilder *builder, Rows rows);

extern Partition fixture_encode(FlakeBuilder *builder);
extern Partition fixture_partition(Rows rows);

/* Picks at least one of "rows" rows, with a density that is itself random. */
extern int fixture_positions(pg_prng_state *random, int rows, FlakePosition *positions);

#endif
