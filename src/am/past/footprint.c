/*
 * Several catalog rows may name one partition, so each is counted by its home and its id.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "utils/snapmgr.h"

#include "src/am/past/footprint.h"
#include "src/catalog/past.h"

typedef struct Piece
{
	uint64 home_id;
	uint64 id;
	uint64 bytes; /* 0 for one that does not count, whoever else has it */
} Piece;

typedef struct Pieces
{
	Piece *items;
	int64 count;
	int64 capacity;
} Pieces;

static void
add_piece(Pieces *pieces, Piece piece)
{
	pieces->items = flake_array_grow(CurrentMemoryContext, pieces->items, pieces->count,
									 &pieces->capacity, sizeof(Piece));
	pieces->items[pieces->count++] = piece;
}

static void
add_row(Pieces *pieces, FlakeOwnScan *scan, bool counts)
{
	add_piece(pieces, (Piece){flake_partition_scan_home(scan), flake_partition_scan_key(scan).id,
							  counts ? flake_partition_scan_location(scan).bytes : 0});
}

static int
compare_pieces(const void *left, const void *right)
{
	const Piece *a = left;
	const Piece *b = right;

	if (a->home_id != b->home_id)
		return flake_compare_ids(&a->home_id, &b->home_id);
	return a->id != b->id ? flake_compare_ids(&a->id, &b->id)
						  : flake_compare_ids(&a->bytes, &b->bytes);
}

static uint64
sum_pieces(Pieces *pieces)
{
	uint64 bytes = 0;

	if (pieces->count == 0)
		return 0;
	qsort(pieces->items, pieces->count, sizeof(Piece), compare_pieces);
	for (const Piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++)
		if (piece == pieces->items || piece[-1].home_id != piece->home_id ||
			piece[-1].id != piece->id)
			bytes += piece->bytes;
	pfree(pieces->items);
	return bytes;
}

/* In order, and perhaps with a 0. Returns their number. */
static int64
list_stores(Snapshot snapshot, int64 history_id, uint64 **stores)
{
	FlakeHistory history = flake_read_history(snapshot, history_id);
	int64 count = history.count + (history_id > 0);

	*stores = palloc_extended(count * sizeof(uint64), MCXT_ALLOC_HUGE);
	for (int64 era = 0; era < count; era++)
		(*stores)[era] = flake_store_of_era(snapshot, (Oid) history_id, &history, era);
	qsort(*stores, count, sizeof(uint64), flake_compare_ids);
	return (int64) qunique(*stores, count, sizeof(uint64), flake_compare_ids);
}

uint64
flake_past_bytes(int64 history_id, const FlakeManifest *present)
{
	Snapshot snapshot = flake_own_snapshot();
	uint64 *stores;
	int64 count = list_stores(snapshot, history_id, &stores);
	Pieces pieces = {0};
	FlakeOwnScan scan;

	for (int i = 0; present != NULL && i < present->count; i++)
		if (present->partitions[i].inlined == NULL)
			add_piece(&pieces,
					  (Piece){present->partitions[i].ref.store_id, present->partitions[i].ref.id});
	for (int64 i = 0; i < count; i++)
	{
		flake_past_partition_scan_begin(&scan, snapshot, stores[i], DT_NOBEGIN);
		while (flake_own_scan_next(&scan))
			add_row(&pieces, &scan, true);
		flake_own_scan_end(&scan);
	}
	UnregisterSnapshot(snapshot);
	return sum_pieces(&pieces);
}

uint64
flake_lent_bytes(int64 history_id)
{
	Snapshot snapshot = flake_own_snapshot();
	uint64 *stores;
	int64 count = list_stores(snapshot, history_id, &stores);
	Pieces pieces = {0};
	FlakeOwnScan scan;

	for (int64 i = 0; i < count; i++)
	{
		flake_home_scan_begin(&scan, snapshot, stores[i]);
		while (flake_own_scan_next(&scan))
		{
			uint64 user = flake_partition_scan_store(&scan);

			add_row(&pieces, &scan,
					bsearch(&user, stores, count, sizeof(uint64), flake_compare_ids) == NULL);
		}
		flake_own_scan_end(&scan);
	}
	UnregisterSnapshot(snapshot);
	return sum_pieces(&pieces);
}
