/*
 * Building one jsonb value from its parts, in the current memory context.
 */
#ifndef FLAKE_DOCUMENT_H
#define FLAKE_DOCUMENT_H

#include "utils/jsonb.h"

#include "src/base/vector.h"

/* Whoever builds a document keeps to these. Keys count as values. */
#define FLAKE_DOCUMENT_DEPTH 1000
#define FLAKE_DOCUMENT_VALUES 16000000

/* Starts zeroed. */
typedef struct FlakeDocument
{
	JsonbParseState *open; /* the innermost container that has not ended */
	JsonbValue root;
} FlakeDocument;

/* "token" is WJB_BEGIN_OBJECT or WJB_BEGIN_ARRAY. */
extern void flake_document_begin(FlakeDocument *document, JsonbIteratorToken token);
extern void flake_document_end(FlakeDocument *document);

/* What a key or a scalar points to must stay until the document is stored. */
extern void flake_document_key(FlakeDocument *document, FlakeString key);
extern void flake_document_scalar(FlakeDocument *document, JsonbValue scalar);

static inline JsonbValue
flake_jsonb_string(FlakeString string)
{
	return (JsonbValue){.type = jbvString,
						.val.string = {(int) string.length, unconstify(char *, string.data)}};
}

static inline JsonbValue
flake_jsonb_text(const char *text)
{
	return flake_jsonb_string((FlakeString){text, strlen(text)});
}

/* value * 10^-scale */
extern Numeric flake_scaled_numeric(int64 value, int scale);

/* Reads a number in JSON's syntax. NULL if numeric cannot hold it. */
extern Numeric flake_json_numeric(const char *number);

/* The lane of a jsonb vector. */
extern FlakeString flake_document_store(JsonbValue *value, FlakeArena *arena);

#endif
