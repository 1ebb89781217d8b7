/*
 * A feed stands for one mention of a table in a query, and yields whichever of its row versions it
 * is given: the table's columns, and then the row's id.
 */
#ifndef FLAKE_STREAM_FEED_H
#define FLAKE_STREAM_FEED_H

#include "nodes/parsenodes.h"

/* Some rows of the table, or of one of its partitions or children. */
typedef struct FlakePortion
{
	Oid table_id;
	List *manifests;
} FlakePortion;

typedef struct FlakeFeed
{
	Oid table_id;
	List *members; /* OIDs of the tables whose rows it has */
	Bitmapset *attributes;
	bool has_ids;

	/* From the outermost on, the branches of unions that it is in: a node, then an Integer. */
	List *branches;
	List *portions;
} FlakeFeed;

/* Makes a table's entry call the feed. The query is good only for as long as the feed exists. */
extern void flake_attach_feed(RangeTblEntry *entry, FlakeFeed *feed, TupleDesc descriptor);

/* Can one row of the query come from both? */
extern bool flake_feeds_meet(const FlakeFeed *one, const FlakeFeed *other);

#endif
