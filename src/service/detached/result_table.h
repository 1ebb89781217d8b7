/*
 * A result is stored in chunks: jsonb values, one after another, each aligned. Each chunk is a row.
 * If space was short they are in a stage, and one row says where. A sealed chunk is a zero word,
 * which no value begins with, and a note.
 */
#ifndef FLAKE_RESULT_TABLE_H
#define FLAKE_RESULT_TABLE_H

#define TABLE "result_catalog"

/* The number of the row that has the receipt. */
#define STAGED_CHUNK (-1)

enum
{
	STATEMENT_ID = 1,
	CHUNK,
	STORED_AT,
	ROWS,
	COLUMNS = ROWS
};

#endif
