/*
 * The shared memory in which connections leave their records for the supervisors. It exists only
 * with preloading.
 */
#ifndef FLAKE_HISTORY_BUFFER_H
#define FLAKE_HISTORY_BUFFER_H

#include "src/service/history_record.h"

#define FLAKE_HISTORY_QUERY_BYTES 4000
#define FLAKE_HISTORY_ERROR_BYTES 1000
#define FLAKE_HISTORY_PROFILE_BYTES 10000

extern void flake_history_buffer_init(void);

/* Before a process first adds a record. */
extern void flake_history_buffer_attach(void);

/* A connection's side. These neither raise an error nor wait for a supervisor. */
extern void flake_history_buffer_add(const FlakeHistoryRecord *record);
extern void flake_history_buffer_add_packed(const char *packed, Size bytes, Oid id_counter);
extern void flake_history_buffer_count_dropped(uint64 records);
extern void flake_history_buffer_forget_database(Oid database_id);

/* Passes it this database's records. Those that it misses are in the table by then. */
extern void flake_history_buffer_read(FlakeRecordVisitor visit, void *argument);

/* A supervisor's side: in how many milliseconds its next batch is due, or -1 if there is none. */
extern int flake_history_buffer_due_in(void);

/*
 * Passes it a batch of records. They leave the buffer if and when this transaction commits. Those
 * of another counter are dropped, and all if "write" is NULL.
 */
extern void flake_history_buffer_take(Oid id_counter, FlakeRecordVisitor write, void *argument);
extern void flake_history_buffer_end_transaction(bool aborted);

#endif
