/*
 * The records of a connection's statements. Those that have written stay in their process until the
 * end of their transaction decides the outcome. Nothing here raises an error.
 */
#ifndef FLAKE_HISTORY_OUTCOME_H
#define FLAKE_HISTORY_OUTCOME_H

#include "src/service/history_record.h"

typedef struct FlakeStatementEnd
{
	TimestampTz time;
	int64 rows;
	uint64 earlier_anchors; /* the number of the newest before it began */
	bool has_failed;		/* with the error that was noted last */
} FlakeStatementEnd;

extern void flake_outcome_init(void);

/* For the watched statement, once it is closed. */
extern void flake_outcome_record(const FlakeStatementEnd *end);
extern bool flake_outcome_is_awaited(void);
extern void flake_outcome_read(FlakeRecordVisitor visit, void *argument);

/* Ends those of this subtransaction and later ones. */
extern void flake_outcome_decide(SubTransactionId subtransaction, FlakeEnding outcome);

/* What is about to abort the transaction or the subtransaction. */
extern void flake_outcome_note_error(const ErrorData *error);
extern bool flake_outcome_has_error(void);
extern void flake_outcome_forget_error(void);

#endif
