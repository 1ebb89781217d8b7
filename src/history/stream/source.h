/*
 * What a stream or flake.changes() reads: a table with its partitions, or a view of such tables.
 */
#ifndef FLAKE_STREAM_SOURCE_H
#define FLAKE_STREAM_SOURCE_H

#include "nodes/pg_list.h"

typedef struct FlakeStreamSource
{
	Oid id;
	List *named;  /* OIDs of the tables that it is, or that its views name */
	List *tables; /* those, and their partitions and children */
	bool has_joins;
	const char *problem; /* a sentence on why its changes cannot be followed, or NULL */
} FlakeStreamSource;

/* Locks all that it reads, as a query would. */
extern FlakeStreamSource flake_examine_source(Oid relation_id);

/* The same, but a problem is an error. */
extern FlakeStreamSource flake_require_source(Oid relation_id);

#endif
