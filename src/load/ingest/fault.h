/*
 * What is wrong with a record, and where in which file it is.
 */
#ifndef FLAKE_INGEST_FAULT_H
#define FLAKE_INGEST_FAULT_H

#include "src/base/vector.h"

/* What is not known is 0 or NULL. */
typedef struct FlakeSpot
{
	const char *file;
	uint64 record;
	uint64 line;
	uint64 position; /* the character in the line */
	const char *column;
	bool is_reading; /* an error now is the file's, and not the table's */
} FlakeSpot;

typedef struct FlakeFault
{
	FlakeSpot spot;
	int sqlstate;
	const char *message;
	const char *detail; /* these two may be NULL */
	const char *hint;
} FlakeFault;

/* The first fault of each row of a batch. */
typedef struct FlakeFaults
{
	int count;
	FlakeFault *by_row[FLAKE_BATCH_ROWS];
} FlakeFaults;

static inline void
flake_spot_move(FlakeSpot *spot, uint64 record, uint64 line)
{
	*spot = (FlakeSpot){.file = spot->file, .record = record, .line = line};
}

/* Such as: line 3, column "price". Empty for a whole file. */
extern char *flake_spot_text(const FlakeSpot *spot);

/* An error context callback, whose argument is a spot. */
extern void flake_spot_context(void *argument);

/* "shown" is the spot that the error context names. */
extern void flake_fault_raise(const FlakeFault *fault, FlakeSpot *shown) __attribute__((noreturn));

extern FlakeFault flake_fault_of_error(const ErrorData *error, FlakeSpot spot);

/* Copies it to the current memory context, unless the row has a fault already. */
extern void flake_faults_add(FlakeFaults *faults, int row, FlakeFault fault);
extern void flake_faults_clear(FlakeFaults *faults);

/* A cancel, a deadlock, a full disk and the like say nothing about a file. */
extern bool flake_error_is_circumstance(const ErrorData *error);

#endif
