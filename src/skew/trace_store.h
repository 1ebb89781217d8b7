/*
 * The traces that this connection keeps, and their two formats.
 */
#ifndef FLAKE_SKEW_TRACE_STORE_H
#define FLAKE_SKEW_TRACE_STORE_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

#include "src/skew/log.h"

typedef struct FlakeTracedStatement
{
	uint64 serial; /* unique in this connection */
	Oid role;	   /* that started it */
} FlakeTracedStatement;

typedef struct FlakeTracedTeam
{
	List *edges; /* names */
	int processes;
	FlakeSkewLog *logs[FLEXIBLE_ARRAY_MEMBER]; /* each is cut off after its last entry */
} FlakeTracedTeam;

typedef struct FlakeTrace
{
	MemoryContext context;
	FlakeTracedStatement statement;

	/*
	 * 0 unless it changed a flake table. They differ if it took several commands, as CREATE TABLE
	 * AS or a trigger does.
	 */
	uint64 first_id;
	uint64 last_id;

	List *teams;
	uint64 teams_left_out;
} FlakeTrace;

extern void flake_trace_keep(FlakeTracedStatement statement, const FlakeSkewLog *logs,
							 int processes, List *edges);

/* NULL if the statement has none, or no longer. */
extern FlakeTrace *flake_trace_of(uint64 serial);

extern void flake_trace_write_perfetto(const FlakeTrace *trace, StringInfo out);
extern void flake_trace_write_dot(const FlakeTrace *trace, StringInfo out);

#endif
