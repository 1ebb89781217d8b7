/*
 * A stream's definition, which is its view:
 *
 *     WITH source AS (SELECT columns FROM source), loader AS (SELECT FROM flake.stream_loader)
 *     SELECT * FROM flake.stream_rows(token, append_only) AS changes(columns, metadata)
 *
 * Neither WITH query ever runs. The first ties the stream to its source through renames and dumps.
 */
#ifndef FLAKE_STREAM_DEFINITION_H
#define FLAKE_STREAM_DEFINITION_H

#include "nodes/parsenodes.h"

typedef struct FlakeStream
{
	Oid id;
	Oid source_id;
	List *attributes; /* the numbers of the source's */
	bool is_append_only;
	int64 token; /* tells its query from other streams' */
} FlakeStream;

/* As the current user. Returns its OID. */
extern Oid flake_create_stream_view(const char *name, Oid source_id, bool is_append_only);

/* The call of flake.stream_rows() in a view's query, or NULL if that is no stream's. */
extern RangeTblFunction *flake_stream_call(const Query *query);
extern int64 flake_stream_token(const FuncExpr *call);

/* Locks the relation. False if it is gone or is no stream. */
extern bool flake_find_stream(Oid relation_id, FlakeStream *stream);

/* The same, but that is an error. */
extern FlakeStream flake_require_stream(Oid relation_id);

/* A call of one of flake's functions that take a last argument of type internal, which it adds. */
extern FuncExpr *flake_internal_call(const char *name, List *arguments);

/* An error for any other call. Older minor releases let SQL pass NULL for that argument. */
extern void flake_require_internal_call(const Node *call);

#endif
