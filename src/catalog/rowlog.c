/*
 * The entries for one word are chained, and a hash table has the last of each chain.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "src/base/array.h"
#include "src/catalog/rowlog.h"

typedef struct Head
{
	uint64 first;
	int64 entry;
	char status;
} Head;

#define SH_PREFIX heads
#define SH_ELEMENT_TYPE Head
#define SH_KEY_TYPE uint64
#define SH_KEY first
#define SH_HASH_KEY(table, key) murmurhash32((uint32) ((key) / 64))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

void
flake_rowlog_add(FlakeRowLog *log, MemoryContext context, uint64 first, uint64 bits, uint64 tag)
{
	Head *head;
	bool found;

	if (log->heads == NULL)
		log->heads = heads_create(context, 4, NULL);
	log->entries =
		flake_array_grow(context, log->entries, log->count, &log->capacity, sizeof(FlakeLogEntry));
	head = heads_insert(log->heads, first, &found);
	if (found && log->entries[head->entry].tag == tag)
	{
		log->entries[head->entry].bits |= bits;
		return;
	}
	log->entries[log->count] = (FlakeLogEntry){first, bits, tag, found ? head->entry : -1};
	head->entry = log->count++;
}

bool
flake_rowlog_find(const FlakeRowLog *log, uint64 row, uint64 *tag)
{
	const Head *head = log->count > 0 ? heads_lookup(log->heads, flake_row_word(row)) : NULL;

	for (int64 i = head != NULL ? head->entry : -1; i >= 0; i = log->entries[i].previous)
	{
		if (log->entries[i].bits & flake_row_bit(row))
		{
			*tag = log->entries[i].tag;
			return true;
		}
	}
	return false;
}

void
flake_rowlog_cut(FlakeRowLog *log, uint64 tag)
{
	while (log->count > 0 && log->entries[log->count - 1].tag >= tag)
	{
		const FlakeLogEntry *last = &log->entries[--log->count];

		if (last->previous >= 0)
			heads_lookup(log->heads, last->first)->entry = last->previous;
		else
			heads_delete(log->heads, last->first);
	}
}

uint64
flake_rowlog_prune(FlakeRowLog *log, MemoryContext context, uint64 tag)
{
	FlakeRowLog kept = {0};
	uint64 greatest = 0;

	if (log->count == 0)
		return 0;
	for (const FlakeLogEntry *entry = log->entries; entry < log->entries + log->count; entry++)
	{
		if (entry->tag >= tag)
			flake_rowlog_add(&kept, context, entry->first, entry->bits, entry->tag);
		else
			greatest = Max(greatest, entry->tag);
	}
	heads_destroy(log->heads);
	pfree(log->entries);
	*log = kept;
	return greatest;
}

static int
compare_words(const void *left, const void *right, void *unused)
{
	uint64 a = ((const FlakeLogEntry *) left)->first;
	uint64 b = ((const FlakeLogEntry *) right)->first;

	return (a > b) - (a < b);
}

FlakeRowSet
flake_log_entries_rows(FlakeLogEntry *entries, int64 count)
{
	FlakeRowSet set = {0};

	qsort_interruptible(entries, count, sizeof(FlakeLogEntry), compare_words, NULL);
	for (int64 i = 0; i < count; i++)
		flake_rowset_append_word(&set, entries[i].first, entries[i].bits);
	return set;
}
