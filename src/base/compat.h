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

/* Declares a function that SQL calls. Before 16, PG_FUNCTION_INFO_V1 does not export it. */
#define FLAKE_SQL_FUNCTION(name)                                                                   \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS);                                               \
	PG_FUNCTION_INFO_V1(name)

/* Shared memory */

#if PG_VERSION_NUM >= 170000
#include "storage/dsm_registry.h"
#define flake_find_shared(name, size, found) GetNamedDSMSegment(name, size, NULL, found)
#else
#define flake_find_shared ShmemInitStruct
#endif

/* Locks and privileges */

#if PG_VERSION_NUM >= 170000
#define flake_lock_is_held(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define flake_lock_is_held LockHeldByMe
#endif

#if PG_VERSION_NUM >= 160000
#define flake_check_plan_privileges(statement)                                                     \
	ExecCheckPermissions((statement)->rtable, (statement)->permInfos, true)
#else
#define flake_check_plan_privileges(statement) ExecCheckRTPerms((statement)->rtable, true)
#endif

#if PG_VERSION_NUM >= 160000
#define flake_may_connect(database, role)                                                          \
	(object_aclcheck(DatabaseRelationId, database, role, ACL_CONNECT) == ACLCHECK_OK)
#else
#define flake_may_connect(database, role)                                                          \
	(pg_database_aclcheck(database, role, ACL_CONNECT) == ACLCHECK_OK)
#endif

/* Storage */

#if PG_VERSION_NUM >= 160000
#define flake_smgr_locator(smgr) ((smgr)->smgr_rlocator.locator)
#define flake_locator_tablespace(locator) ((locator).spcOid)
#define flake_locator_file(locator) ((locator).relNumber)
#else
#define RelFileLocator RelFileNode
#define smgr_rlocator smgr_rnode
#define PGIOAlignedBlock PGAlignedBlock
#define flake_smgr_locator(smgr) ((smgr)->smgr_rnode.node)
#define flake_locator_tablespace(locator) ((locator).spcNode)
#define flake_locator_file(locator) ((locator).relNode)
#define InitBufferTag(tag, locator, fork, block) INIT_BUFFERTAG(*(tag), *(locator), fork, block)
#define smgrzeroextend(smgr, fork, first, count, skip_sync)                                        \
	for (int added = 0; added < (count); added++)                                                  \
	smgrextend(smgr, fork, (first) + added, (PGAlignedBlock){{0}}.data, skip_sync)
#endif

#if PG_VERSION_NUM < 170000
#define INVALID_PROC_NUMBER InvalidBackendId
#endif

#if PG_VERSION_NUM >= 180000
#define flake_smgr_path(smgr) pstrdup(relpath((smgr)->smgr_rlocator, MAIN_FORKNUM).str)
#else
#define flake_smgr_path(smgr) relpath((smgr)->smgr_rlocator, MAIN_FORKNUM)
#endif

#if PG_VERSION_NUM >= 160000
#define flake_reuse_record_locator(record) ((record).locator)
#define flake_reuse_record_horizon(record) ((record).snapshotConflictHorizon)
#else
#define flake_reuse_record_locator(record) ((record).node)
#define flake_reuse_record_horizon(record) ((record).latestRemovedFullXid)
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

#if PG_VERSION_NUM >= 160000
#define flake_relation_file(relation) ((relation)->rd_locator.relNumber)
#define flake_count_update(relation) pgstat_count_heap_update(relation, false, false)
#else
#define flake_relation_file(relation) ((relation)->rd_node.relNode)
#define relation_set_new_filelocator relation_set_new_filenode
#define RelFileLocatorEquals RelFileNodeEquals
#define rd_locator rd_node
#define TU_UpdateIndexes bool
#define TU_None false
#define TU_All true
#define flake_count_update(relation) pgstat_count_heap_update(relation, false)
#endif

/* How ANALYZE passes the next sampled page, and how to accept it unread. */
#if PG_VERSION_NUM >= 170000
#define FLAKE_SAMPLED_PAGE ReadStream *stream
#define flake_skip_sampled_page()                                                                  \
	(read_stream_next_block(stream, &(BufferAccessStrategy){NULL}) != InvalidBlockNumber)
#define FLAKE_SLOT_IS_CURRENT(callback) .is_current_xact_tuple = callback,
#else
#define FLAKE_SAMPLED_PAGE BlockNumber page, BufferAccessStrategy strategy
#define flake_skip_sampled_page() true
#define FLAKE_SLOT_IS_CURRENT(callback)
#endif

#if PG_VERSION_NUM >= 180000
#define FLAKE_TUPLE_EXTRA_PARAMETER , Size extra
#define FLAKE_TUPLE_EXTRA_ARGUMENT , extra
#define flake_update_class(relation, pages, rows, xid, multi)                                      \
	vac_update_relstats(relation, pages, rows, 0, 0, (relation)->rd_rel->relhasindex, xid, multi,  \
						NULL, NULL, false)
#else
#define FLAKE_TUPLE_EXTRA_PARAMETER
#define FLAKE_TUPLE_EXTRA_ARGUMENT
#define flake_update_class(relation, pages, rows, xid, multi)                                      \
	vac_update_relstats(relation, pages, rows, 0, (relation)->rd_rel->relhasindex, xid, multi,     \
						NULL, NULL, false)
#endif

#if PG_VERSION_NUM >= 180000
#define flake_parallel_scan_identify(scan, relation) ((scan)->phs_locator = (relation)->rd_locator)
#define flake_report_vacuum(relation_id, rows, start)                                              \
	pgstat_report_vacuum(relation_id, false, rows, 0, start)
#else
#define flake_parallel_scan_identify(scan, relation) ((scan)->phs_relid = (relation)->rd_id)
#define flake_report_vacuum(relation_id, rows, start)                                              \
	((void) (start), pgstat_report_vacuum(relation_id, false, rows, 0))
#endif

/* Indexes */

/* From 18 on the access method iterates over a bitmap, and the executor prefetches nothing. */
#define FLAKE_TABLE_READS_BITMAP (PG_VERSION_NUM >= 180000)

#if PG_VERSION_NUM >= 160000
#define flake_index_summarizes(routine) ((routine)->amsummarizing)
#define flake_tuplesort_getdatum(sort, value, is_null)                                             \
	tuplesort_getdatum(sort, true, false, value, is_null, NULL)
#else
#define flake_index_summarizes(routine) ((routine)->ambuild == brinbuild)
#define flake_tuplesort_getdatum(sort, value, is_null)                                             \
	tuplesort_getdatum(sort, true, value, is_null, NULL)
#endif

#if PG_VERSION_NUM >= 180000
#define flake_index_beginscan(table, index, snapshot, keys)                                        \
	index_beginscan(table, index, snapshot, NULL, keys, 0)
#else
#define flake_index_beginscan(table, index, snapshot, keys)                                        \
	index_beginscan(table, index, snapshot, keys, 0)
#endif

#if PG_VERSION_NUM >= 160000
#define flake_insert_index_entries(target, slot, executor)                                         \
	ExecInsertIndexTuples(target, slot, executor, false, false, NULL, NIL, false)
#else
#define flake_insert_index_entries(target, slot, executor)                                         \
	ExecInsertIndexTuples(target, slot, executor, false, false, NULL, NIL)
#endif

/* Upkeep */

#if PG_VERSION_NUM >= 160000
#define flake_owns_relation(relation_id, role)                                                     \
	object_ownercheck(RelationRelationId, relation_id, role)
#define flake_set_vacuumed_table(info, relation) ((info).heaprel = (relation))
#define flake_pgstat_pending(relation, field) ((relation)->pgstat_info->counts.field)
#define flake_pgstat_shared(entry, field) ((entry)->field)
#else
#define flake_owns_relation pg_class_ownercheck
#define flake_set_vacuumed_table(info, relation) ((void) (relation))
#define flake_pgstat_pending(relation, field) ((relation)->pgstat_info->t_counts.t_##field)
#define flake_pgstat_shared(entry, field) ((entry)->n_##field)
#endif

#if PG_VERSION_NUM >= 170000
#define flake_is_autovacuum AmAutoVacuumWorkerProcess
#else
#define flake_is_autovacuum IsAutoVacuumWorkerProcess
#endif

#if PG_VERSION_NUM >= 180000
#define flake_try_session_lock(tag, mode, held)                                                    \
	LockAcquireExtended(tag, mode, true, true, true, held, false)
#define flake_truncate_option(options)                                                             \
	((options) != NULL && (options)->vacuum_truncate_set ? (options)->vacuum_truncate              \
														 : vacuum_truncate)
#else
#define flake_try_session_lock(tag, mode, held)                                                    \
	LockAcquireExtended(tag, mode, true, true, true, held)
#define flake_truncate_option(options) ((options) == NULL || (options)->vacuum_truncate)
#endif

/* COPY FROM. These need commands/copyfrom_internal.h. */

#if PG_VERSION_NUM >= 160000
#define flake_copy_default(state, number) ((state)->defexprs[(state)->defmap[number]])
#define flake_copy_has_default_marker(state) ((state)->opts.default_print != NULL)
#define flake_copy_privileges(state) ((state)->rteperminfos)
#define flake_copy_set_privileges(state, list) ((state)->rteperminfos = (list))
#else
#define flake_copy_default(state, number) ((state)->defexprs[number])
#define flake_copy_has_default_marker(state) false
#define flake_copy_privileges(state) NIL
#define flake_copy_set_privileges(state, list) ((void) (state))
#define debug_parallel_query force_parallel_mode
#define DEBUG_PARALLEL_REGRESS FORCE_PARALLEL_REGRESS
#endif

#if PG_VERSION_NUM >= 170000
#define flake_copy_skips_errors(state) ((state)->opts.on_error != COPY_ON_ERROR_STOP)
#else
#define flake_copy_skips_errors(state) false
#endif

#if PG_VERSION_NUM >= 180000
#define flake_copy_range_table(executor, state)                                                    \
	ExecInitRangeTable(executor, (state)->range_table, (state)->rteperminfos, bms_make_singleton(1))
#elif PG_VERSION_NUM >= 160000
#define flake_copy_range_table(executor, state)                                                    \
	ExecInitRangeTable(executor, (state)->range_table, (state)->rteperminfos)
#else
#define flake_copy_range_table(executor, state) ExecInitRangeTable(executor, (state)->range_table)
#endif

/* Dates and times */

#if PG_VERSION_NUM >= 160000
#define flake_decode_date_time(...) DecodeDateTime(__VA_ARGS__, &(DateTimeErrorExtra){0})
#else
#define flake_decode_date_time DecodeDateTime
#endif

/* Time travel */

#if PG_VERSION_NUM >= 160000
#define flake_add_table_access(query, entry) addRTEPermissionInfo(&(query)->rteperminfos, entry)
#define flake_setting_malloc(bytes) guc_malloc(LOG, bytes)
#define flake_setting_free guc_free
#else
#define flake_add_table_access(query, entry) (entry)
#define flake_setting_malloc malloc
#define flake_setting_free free
#endif

#if PG_VERSION_NUM >= 170000
#define flake_forget_not_null(rel) ((rel)->notnullattnums = NULL)
#else
#define flake_forget_not_null(rel) ((void) (rel))
#endif

/* Streams. A rewritten query holds what it asks of a view in different places. */

#if PG_VERSION_NUM >= 160000
#define flake_check_query_privileges(query)                                                        \
	ExecCheckPermissions((query)->rtable, (query)->rteperminfos, true)
#define flake_entry_access(query, entry) getRTEPermissionInfo((query)->rteperminfos, entry)
#define flake_view_access(query, entry)                                                            \
	((entry)->perminfoindex != 0 ? flake_entry_access(query, entry) : NULL)
#define flake_forget_access(entry) ((entry)->perminfoindex = 0)
#else
#define flake_check_query_privileges(query) ExecCheckRTPerms((query)->rtable, true)
#define flake_entry_access(query, entry) (entry)
#define flake_view_access(query, entry) linitial_node(RangeTblEntry, (entry)->subquery->rtable)
#define flake_forget_access(entry) ((entry)->requiredPerms = 0)
#endif

#if PG_VERSION_NUM >= 180000
#define flake_run_to_end(query) ExecutorRun(query, ForwardScanDirection, 0)
#else
#define flake_run_to_end(query) ExecutorRun(query, ForwardScanDirection, 0, true)
#endif

/* Kernels */

#if PG_VERSION_NUM < 180000
#define F_REVERSE_TEXT F_REVERSE
#endif

/* Planner and executor */

/* Before 18, a path that a setting discourages carries a huge cost. These need optimizer/cost.h. */
#if PG_VERSION_NUM >= 180000
#define flake_path_is_disabled(path) ((path)->disabled_nodes > 0)
#define flake_disabled_cost(path) 0.0
#define flake_disable_path(path) ((path)->disabled_nodes++)
#else
#define flake_path_is_disabled(path) ((path)->startup_cost >= disable_cost)
#define flake_disabled_cost(path) (flake_path_is_disabled(path) ? disable_cost : 0.0)
#define flake_disable_path(path)                                                                   \
	((path)->startup_cost += disable_cost, (path)->total_cost += disable_cost)
#endif

/* The last argument of get_ordering_op_properties(). */
#if PG_VERSION_NUM >= 180000
#define FlakeOrderingStrategy CompareType
#else
#define FlakeOrderingStrategy int16
#endif

#if PG_VERSION_NUM >= 180000
#define FLAKE_RUN_ONCE_PARAMETER
#define FLAKE_RUN_ONCE_ARGUMENT
#define flake_portal_run(portal, receiver, completion)                                             \
	PortalRun(portal, FETCH_ALL, true, receiver, receiver, completion)
#else
#define FLAKE_RUN_ONCE_PARAMETER , bool run_once
#define FLAKE_RUN_ONCE_ARGUMENT , run_once
#define flake_portal_run(portal, receiver, completion)                                             \
	PortalRun(portal, FETCH_ALL, true, true, receiver, receiver, completion)
#endif

#if PG_VERSION_NUM >= 180000
#define flake_set_reverse_sort(key, descending) ((key)->reverse_sort = (descending))
#else
#define flake_set_reverse_sort(key, descending) ((void) (descending))
#endif

#if PG_VERSION_NUM >= 160000
#define flake_aggregate_is_presorted(aggregate) ((aggregate)->aggpresorted)
#else
#define flake_aggregate_is_presorted(aggregate) ((void) (aggregate), false)
#endif

/* Types of join that older versions lack. */
#if PG_VERSION_NUM >= 160000
#define flake_is_right_anti(type) ((type) == JOIN_RIGHT_ANTI)
#else
#define flake_is_right_anti(type) false
#endif
#if PG_VERSION_NUM >= 180000
#define flake_is_right_semi(type) ((type) == JOIN_RIGHT_SEMI)
#else
#define flake_is_right_semi(type) false
#endif

/* 16 numbers outer joins like relations, copies conditions for each order, and drops fixed keys. */
#if PG_VERSION_NUM >= 160000
#define flake_outer_join_index(join) ((int) (join)->ojrelid)
#define flake_is_clone(restriction) ((restriction)->is_clone)
#define flake_group_clause(root) ((root)->processed_groupClause)
#define flake_distinct_clause(root) ((root)->processed_distinctClause)
#else
#define flake_outer_join_index(join) 0
#define flake_is_clone(restriction) false
#define flake_group_clause(root) ((root)->parse->groupClause)
#define flake_distinct_clause(root) ((root)->parse->distinctClause)
#endif

#if PG_VERSION_NUM >= 180000
#define flake_append_prunes(append) ((append)->part_prune_index >= 0)
#else
#define flake_append_prunes(append) ((append)->part_prune_info != NULL)
#endif

/* 18 adds an entry for GROUP BY to the range table. */
#if PG_VERSION_NUM >= 180000
#define flake_explained_tables(es) ((es)->rtable_size)
#else
#define flake_explained_tables(es) list_length((es)->rtable)
#endif

#if PG_VERSION_NUM >= 160000
#define flake_function_aclcheck(function, role, mode)                                              \
	object_aclcheck(ProcedureRelationId, function, role, mode)
#define flake_pgstat_tuples_returned(relation) ((relation)->pgstat_info->counts.tuples_returned)
#else
#define flake_function_aclcheck pg_proc_aclcheck
#define flake_pgstat_tuples_returned(relation) ((relation)->pgstat_info->t_counts.t_tuples_returned)
#endif

/* From 16 on a Var names the outer joins that can make it NULL, and privileges have a list. */
#if PG_VERSION_NUM >= 160000
#define flake_set_nulling_join(var, join) ((var)->varnullingrels = bms_make_singleton(join))
#define flake_clear_privileges(query) ((query)->rteperminfos = NIL)
#define flake_table_accesses(query) ((query)->rteperminfos)
typedef struct RTEPermissionInfo FlakeTableAccess;
#else
#define flake_set_nulling_join(var, join) ((void) (join))
#define flake_clear_privileges(query) ((void) (query))
#define flake_table_accesses(query) ((query)->rtable)
typedef struct RangeTblEntry FlakeTableAccess;
#endif

/* 18 has NOT NULL constraints that are not valid, virtual columns, and grouping keys by reference.
 */
#if PG_VERSION_NUM >= 180000
#define flake_column_is_not_null(columns, index)                                                   \
	(TupleDescCompactAttr(columns, index)->attnullability == ATTNULLABLE_VALID)
#define flake_has_virtual_columns(columns)                                                         \
	((columns)->constr != NULL && (columns)->constr->has_generated_virtual)
#define flake_group_expressions(entry) ((entry)->rtekind == RTE_GROUP ? &(entry)->groupexprs : NULL)
#define flake_clear_group_entry(query) ((query)->hasGroupRTE = false)
#else
#define flake_column_is_not_null(columns, index) (TupleDescAttr(columns, index)->attnotnull)
#define flake_has_virtual_columns(columns) false
#define flake_group_expressions(entry) ((void) (entry), (List **) NULL)
#define flake_clear_group_entry(query) ((void) (query))
#endif

/* Older minor releases lack this check, so only leakproof functions get to see statistics there. */
#if PG_VERSION_NUM < 150014 || (PG_VERSION_NUM >= 160000 && PG_VERSION_NUM < 160010) ||            \
	(PG_VERSION_NUM >= 170000 && PG_VERSION_NUM < 170006)
#define all_rows_selectable(root, index, attributes) false
#endif

#if PG_VERSION_NUM >= 180000
#define flake_check_is_enforced(check) ((check)->ccenforced)
#else
#define flake_check_is_enforced(check) true
#endif

#endif
