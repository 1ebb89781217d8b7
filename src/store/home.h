/*
 * Which relation has a store's file. A partition's "home" is the store that has its pages, and for
 * a clone or for the past that may be another table's, or one that a holder keeps.
 */
#ifndef FLAKE_HOME_H
#define FLAKE_HOME_H

#include "nodes/pg_list.h"

#include "src/base/tables.h"
#include "src/store/store.h"

/* A row of store_catalog. */
typedef struct FlakeHome
{
	uint64 store_id;
	Oid relation_id;
	bool is_temporary;
	bool is_held; /* the relation is a holder */
} FlakeHome;

extern void flake_record_home(FlakeHome home);
extern FlakeHome flake_home_scan_read(FlakeOwnScan *scan);

/* These may delete rows, and also read those that are not committed. */
extern void flake_scan_homes_of_relation(FlakeOwnScan *scan, Oid relation_id);
extern void flake_scan_temporary_homes(FlakeOwnScan *scan);

/* By the rows that a flake_own_snapshot() sees. All zero if there is none. */
extern FlakeHome flake_home_of_store(Snapshot snapshot, uint64 store_id);
extern FlakeHome flake_home_of_relation(Snapshot snapshot, Oid relation_id);

/* The least id after this one of a store that a holder has, or 0. */
extern uint64 flake_next_held_store(uint64 after);

extern void flake_forget_home(uint64 store_id);

/* Locks the relation that has a store, as a query would, and returns the file. */
extern RelFileLocator flake_lock_home(uint64 store_id, const char *table_name);

/* The relation is about to give up its file, which this transaction may go on reading. */
extern void flake_note_loose_file(Relation relation);

/* At pre-commit. */
extern void flake_forget_loose_files(void);

/*
 * Keeps a store from freeing pages until this subtransaction ends. Whoever makes another store
 * refer to them calls this while the snapshot lasts under which it found them.
 */
extern void flake_pin_home(uint64 store_id);

/* Keeps pins out for a moment. False if there are some. */
extern bool flake_try_exclude_pins(uint64 store_id);
extern void flake_admit_pins(uint64 store_id);

/* This transaction has removed a reference to a store's pages, perhaps from another store. */
extern void flake_note_left_home(uint64 store_id, bool was_guest);
extern bool flake_any_guest_left(void);

/* The ids that were noted, in order and each once. Returns their number. */
extern int64 flake_left_homes(uint64 **store_ids);

extern void flake_homes_end_transaction(void);

#endif
