/*
 * What differs between PostgreSQL 15, 16, 17 and 18, under the newest name.
 */
#ifndef FLAKE_COMPAT_H
#define FLAKE_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "flake needs PostgreSQL 15 or later"
#endif
#if !defined(HAVE_INT128) || SIZEOF_VOID_P != 8 || defined(WORDS_BIGENDIAN)
#error "flake needs a 64-bit little-endian platform"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

/* Storage */

#if PG_VERSION_NUM >= 160000
#define flake_smgr_locator(smgr) ((smgr)->smgr_rlocator.locator)
#else
#define RelFileLocator RelFileNode
#define smgr_rlocator smgr_rnode
#define PGIOAlignedBlock PGAlignedBlock
#define flake_smgr_locator(smgr) ((smgr)->smgr_rnode.node)
#define InitBufferTag(tag, locator, fork, block) INIT_BUFFERTAG(*(tag), *(locator), fork, block)
#define smgrzeroextend(smgr, fork, first, count, skip_sync)                                        \
	for (int added = 0; added < (count); added++)                                                  \
	smgrextend(smgr, fork, (first) + added, (PGAlignedBlock){{0}}.data, skip_sync)
#endif

#if PG_VERSION_NUM >= 180000
#define flake_smgr_path(smgr) pstrdup(relpath((smgr)->smgr_rlocator, MAIN_FORKNUM).str)
#else
#define flake_smgr_path(smgr) relpath((smgr)->smgr_rlocator, MAIN_FORKNUM)
#endif

/* Adds pages, and the time since "start" if that is tracked, to the statistics of reads. */
#if PG_VERSION_NUM >= 180000
#define flake_count_read(start, pages)                                                             \
	pgstat_count_io_op_time(IOOBJECT_RELATION, IOCONTEXT_BULKREAD, IOOP_READ, start, pages,        \
							(uint64) (pages) *BLCKSZ)
#elif PG_VERSION_NUM >= 160000
#define flake_count_read(start, pages)                                                             \
	pgstat_count_io_op_time(IOOBJECT_RELATION, IOCONTEXT_BULKREAD, IOOP_READ, start, pages)
#else
#define flake_count_read(start, pages)                                                             \
	do                                                                                             \
	{                                                                                              \
		instr_time elapsed;                                                                        \
                                                                                                   \
		if (INSTR_TIME_IS_ZERO(start))                                                             \
			break;                                                                                 \
		INSTR_TIME_SET_CURRENT(elapsed);                                                           \
		INSTR_TIME_SUBTRACT(elapsed, start);                                                       \
		pgstat_count_buffer_read_time(INSTR_TIME_GET_MICROSEC(elapsed));                           \
		INSTR_TIME_ADD(pgBufferUsage.blk_read_time, elapsed);                                      \
	} while (0)
#endif

/* Access method */

/* Kernels */

#if PG_VERSION_NUM < 180000
#define F_REVERSE_TEXT F_REVERSE
#endif

/* Planner and executor */

#endif
