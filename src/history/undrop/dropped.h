/*
 * The tables and schemas that have been dropped and can return: the rows of dropped_catalog.
 */
#ifndef FLAKE_DROPPED_H
#define FLAKE_DROPPED_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* A table, one of its partitions, or a schema. */
typedef struct FlakeDropped
{
	int64 id;				 /* what users name; a partition has its table's */
	int64 member_id;		 /* has the history, as flake_dropped_history() */
	int64 dropped_schema_id; /* of the schema that it went with, or 0 */
	Oid relation_id;		 /* that it had */
	const char *schema_name;
	const char *table_name; /* empty for a schema */
	Oid owner;
	TimestampTz dropped_at;
	TimestampTz expires_at;
	uint64 xid;
	bool was_changed; /* by the dropping transaction, so its constraints may not fit its rows */

	/* Only flake_dropped_members() reads these. */
	bytea *columns;	  /* from flake_save_columns(), or NULL if it has no rows of its own */
	void *definition; /* a jsonb array of flake.step, or NULL for a partition */
} FlakeDropped;

extern void flake_record_dropped(const FlakeDropped *dropped);

/* Lists of FlakeDropped, without partitions and without what has expired. */
extern List *flake_dropped_by_name(const char *table_name);
extern List *flake_dropped_with_schema(int64 dropped_schema_id);

/* Waits for whoever is undropping or forgetting it, and keeps them out from then on. */
extern void flake_lock_dropped(int64 dropped_id);

/* The table and then its partitions, or NIL if it is gone. */
extern List *flake_dropped_members(int64 dropped_id);

/* Removes the rows of a locked table, and leaves its history alone. */
extern void flake_remove_dropped(int64 dropped_id);

/* Raises an error if there is no such table, or the current user is not its owner. */
extern void flake_check_owns_dropped(int64 dropped_id);

/* Erases it and its history, if it is still there. The files go at commit. */
extern void flake_forget_dropped(int64 dropped_id);

/*
 * Forgets some that are past their retention, without waiting for locks. Returns when the next is
 * due, which may be now, or DT_NOEND.
 */
extern TimestampTz flake_expire_dropped_tables(void);

#endif
