/*
 * A store: the relation file that holds a table's partitions. Its first page carries a random id
 * and hands out row numbers; each partition owns a run of whole pages.
 */
#ifndef FLAKE_STORE_H
#define FLAKE_STORE_H

#include "datatype/timestamp.h"
#include "storage/block.h"
#include "storage/smgr.h"
#include "utils/relcache.h"

#include "src/format/builder.h"
#include "src/format/rowset.h"
#include "src/store/crypt/seal.h"

/* Above all row numbers. Partitions whose ids come from the database's counter start here. */
#define FLAKE_FIRST_COUNTED_ID (UINT64CONST(1) << 40)

/* What an object's key is made of. No two uploads have the same, in any database. */
typedef struct FlakeObjectName
{
	uint64 folder; /* of the database that wrote it */
	uint64 xid;	   /* of the transaction that did */
	uint64 nonce;
} FlakeObjectName;

/* Where a partition's bytes are: in pages of its home, or in an object. It has no padding. */
typedef struct FlakeLocation
{
	BlockNumber first_page; /* 0 for an object */
	uint32 stage;			/* 0 for pages. It is not a server's OID: see object/object.h */
	uint64 bytes;
	FlakeObjectName object;
	FlakeSeal seal; /* "bytes" counts what is stored, with the seal's tags */
} FlakeLocation;

static inline bool
flake_location_is_object(FlakeLocation location)
{
	return location.stage != 0;
}

/* Of partitions of one home: are they in the same place? */
static inline bool
flake_locations_equal(const FlakeLocation *a, const FlakeLocation *b)
{
	return a->first_page == b->first_page && a->stage == b->stage &&
		   memcmp(&a->object, &b->object, sizeof(FlakeObjectName)) == 0;
}

/* The id of the relation's current file, or 0 while nothing was ever written to it. */
extern uint64 flake_store_id(Relation relation);

/* Call this after emptying the file in place: the id is cached with the relation. */
extern void flake_store_forget_id(Relation relation);

/* Like flake_store_id(), but gives an empty file its first page. Works in parallel mode. */
extern uint64 flake_store_ensure(Relation relation);

/*
 * The id in a file that no relation may own any more: pass the result of smgropen(). 0 if the file
 * is missing, empty, damaged or not a store, so that any file can be dropped.
 */
extern uint64 flake_store_id_of_file(SMgrRelation file);

/*
 * Reserves and claims "count" row numbers and returns the first. They are never handed out again
 * once anything written afterwards is durable. Never waits for a transaction.
 */
extern uint64 flake_store_reserve_rows(Relation relation, uint32 count);

/* Gives back the unused end of a reservation, unless later numbers were handed out meanwhile. */
extern void flake_store_return_rows(Relation relation, FlakeRange unused);

/*
 * The file has been copied, and the copy will hand out the next row numbers. Indexes keep their
 * entries for those after a rollback has brought this file back, so it skips them.
 */
extern void flake_store_skip_rows(Relation relation);

/*
 * The row numbers that a running transaction may still use: those that are claimed, and all that
 * are not reserved yet. They are normalized and in the current memory context. Returns their
 * number.
 */
extern int64 flake_store_open_rows(Relation relation, FlakeRange **ranges);

/* The first row number that is not reserved, of a store that exists. */
extern uint64 flake_store_reserved_rows(Relation relation);

/* The stamp of the last checkpoint whose predecessors may have lost their pages, or 0. */
extern TimestampTz flake_store_settled(Relation relation);

/* Logs what cancels the queries on standbys whose snapshots may not see this transaction. */
extern void flake_store_log_conflict(Relation relation, uint64 xid);

/* Advances the settled stamp to a committed checkpoint, after logging the conflict with it. */
extern void flake_store_settle(Relation relation, TimestampTz stamp, uint64 xid);

/* How many row numbers were dead when the indexes were last cleaned. */
extern uint64 flake_store_swept_rows(Relation relation);
extern void flake_store_set_swept_rows(Relation relation, uint64 count);

/* Writes a partition to free or new pages, which it claims, and logs them if the relation needs it.
 */
extern FlakeLocation flake_store_write(Relation relation, const FlakeImage *image);

extern BlockNumber flake_store_pages(uint64 bytes);

#endif
