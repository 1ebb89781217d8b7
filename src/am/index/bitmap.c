/*
 * Bitmap scans. A page of the bitmap is 256 row numbers, which may lie in several partitions.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "miscadmin.h"
#include "nodes/tidbitmap.h"
#include "pgstat.h"

#include "src/am/callbacks.h"
#include "src/am/index/index.h"
#include "src/am/table.h"
#include "src/am/visibility.h"
#include "src/base/compat.h"

/* The rows that remain to be looked at. The row scan frees this when it restarts. */
typedef struct FlakeBitmapPage
{
	BlockNumber block;
	OffsetNumber offsets[FLAKE_ROWS_PER_TID_BLOCK];
	int count;
	int next;
} FlakeBitmapPage;

static FlakeBitmapPage *
current_page(TableScanDesc base)
{
	FlakeRowScan *scan = (FlakeRowScan *) base;

	if (scan->bitmap_page == NULL)
		scan->bitmap_page = MemoryContextAllocZero(scan->context, sizeof(FlakeBitmapPage));
	return scan->bitmap_page;
}

/* "offsets" is NULL for a lossy page, on which any row may match. */
static void
turn_to_page(FlakeBitmapPage *page, BlockNumber block, const OffsetNumber *offsets, int count)
{
	page->block = block;
	page->count = page->next = 0;
	for (int i = 0; i < (offsets != NULL ? count : FLAKE_ROWS_PER_TID_BLOCK); i++)
	{
		OffsetNumber offset = offsets != NULL ? offsets[i] : (OffsetNumber) (i + FirstOffsetNumber);

		if (offset <= FLAKE_ROWS_PER_TID_BLOCK)
			page->offsets[page->count++] = offset;
	}
}

static bool
next_row_of_page(TableScanDesc scan, TupleTableSlot *slot)
{
	FlakeBitmapPage *page = current_page(scan);

	while (page->next < page->count)
	{
		ItemPointerData tid;
		FlakeRow row;

		ItemPointerSet(&tid, page->block, page->offsets[page->next++]);
		if (flake_find_row(scan->rs_rd, flake_tid_row(&tid), scan->rs_snapshot, &row) ==
			FLAKE_ROW_VISIBLE)
		{
			flake_slot_fetch(slot, scan->rs_rd, &row);
			pgstat_count_heap_fetch(scan->rs_rd);
			return true;
		}
	}
	return false;
}

#if FLAKE_TABLE_READS_BITMAP

static bool
next_row(TableScanDesc scan, TupleTableSlot *slot, bool *recheck, uint64 *lossy_pages,
		 uint64 *exact_pages)
{
	while (!next_row_of_page(scan, slot))
	{
		OffsetNumber offsets[TBM_MAX_TUPLES_PER_PAGE];
		TBMIterateResult result;

		CHECK_FOR_INTERRUPTS();
		if (!tbm_iterate(&scan->st.rs_tbmiterator, &result))
			return false;
		if (result.lossy)
			turn_to_page(current_page(scan), result.blockno, NULL, 0);
		else
			turn_to_page(current_page(scan), result.blockno, offsets,
						 tbm_extract_page_tuple(&result, offsets, lengthof(offsets)));
		*recheck = result.recheck;
		*(result.lossy ? lossy_pages : exact_pages) += 1;
	}
	return true;
}

void
flake_add_bitmap_callbacks(TableAmRoutine *routine)
{
	routine->scan_bitmap_next_tuple = next_row;
}

#else

static bool
next_page(TableScanDesc scan, TBMIterateResult *result)
{
	if (((FlakeRowScan *) scan)->bitmap_page == NULL)
		flake_stop_recheck_prefetching();
	turn_to_page(current_page(scan), result->blockno, result->ntuples >= 0 ? result->offsets : NULL,
				 result->ntuples);
	return true;
}

static bool
next_row(TableScanDesc scan, TBMIterateResult *result, TupleTableSlot *slot)
{
	return next_row_of_page(scan, slot);
}

void
flake_add_bitmap_callbacks(TableAmRoutine *routine)
{
	routine->scan_bitmap_next_block = next_page;
	routine->scan_bitmap_next_tuple = next_row;
}

#endif
