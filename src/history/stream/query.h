/*
 * The query of a source, as PostgreSQL's rewriter expands it for the current user: with its views,
 * their owners' rights and row security.
 */
#ifndef FLAKE_STREAM_QUERY_H
#define FLAKE_STREAM_QUERY_H

#include "nodes/parsenodes.h"

/* A source's columns. Sets of them hold positions in the list, from 0. */
typedef struct FlakeSelection
{
	Oid source_id;
	List *attributes;  /* their numbers; a dropped one reads as a null integer */
	Bitmapset *wanted; /* those that the reader sees, and needs privileges for */
	bool wants_ids;
} FlakeSelection;

/* It gives NULL for the columns that are not "computed". Checks no privilege. */
extern Query *flake_source_query(const FlakeSelection *selection, const Bitmapset *computed);

extern void flake_check_source_query(Query *query);

/*
 * Puts a feed in place of each table, and adds a column with the row's id, which is NULL unless
 * "has_ids". Returns the feeds. The query then checks the privileges on no table any more.
 */
extern List *flake_feed_query(Query *query, bool has_ids);

#endif
