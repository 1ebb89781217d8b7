/*
 * The stages that tables are stored in, and their folders. Each database writes into a folder that
 * no copy of it writes into.
 */
#ifndef FLAKE_OBJECT_STAGE_H
#define FLAKE_OBJECT_STAGE_H

#include "nodes/pg_list.h"

#include "src/store/object/object.h"

/* Where new partitions go. All zero is the table's own file. */
typedef struct FlakeDestination
{
	uint32 stage;
	Oid server;
	uint64 folder;
	bool is_new; /* the call has registered the folder */
} FlakeDestination;

/* A row of folder_catalog. */
typedef struct FlakeFolder
{
	uint32 stage;
	uint64 id;
	const char *owner; /* the identity of the database that may delete in it */
	Oid database_id;   /* the last part of that */
	uint64 passes;	   /* of clean-up */

	/* Of the last pass, in nanoseconds. Readings of the clock compare only within a server's run.
	 */
	TimestampTz server_start;
	uint64 clock;
	uint64 age; /* how long its owners are known to have run */
} FlakeFolder;

/*
 * Keeps the stage from being dropped, renamed or re-pointed until the transaction ends, and returns
 * this database's folder in it. That is registered durably, even if the transaction aborts, so
 * clean-up finds whatever is uploaded. A parallel worker needs it to be registered.
 */
extern FlakeDestination flake_enter_stage(const char *server_name);

/* Takes the same lock. Returns the server. */
extern Oid flake_lock_stage(uint32 stage);

/* The stages of a server, as integers. There are several only after unusual orders of DDL. */
extern List *flake_stages_of_server(const char *server_name);

extern void flake_rename_stages(const char *old_name, const char *new_name);

/* Deletes their rows, and those of their folders. */
extern void flake_forget_stages(const char *server_name);

/* All FlakeFolders. */
extern List *flake_read_folders(void);

/* Does the catalog give it to this database? */
extern bool flake_is_own_folder(const FlakeFolder *folder);

/* False if the transaction that created its server has not committed, or never will. */
extern bool flake_folder_has_server(const FlakeFolder *folder);

/* NULL if its stage has been dropped. */
extern FlakeFolder *flake_read_folder(uint64 id);

/* Needs the stage's lock and that for cleaning. */
extern void flake_update_folder(const FlakeFolder *folder);

#endif
