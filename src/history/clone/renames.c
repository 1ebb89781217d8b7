/*
 * The names that objects have in a clone, or after an undrop.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "src/history/clone/renames.h"

typedef struct Key
{
	NameData schema;
	NameData name;
	bool is_routine;
} Key;

typedef struct ByName
{
	Key key;
	FlakeRename rename;
} ByName;

typedef struct ById
{
	Oid relation_id;
	FlakeRename rename;
} ById;

struct FlakeRenames
{
	HTAB *by_name;
	HTAB *by_id;
	HTAB *taken; /* the new names */
	List *schemas;
};

FlakeName
flake_name_of_relation(Oid relation_id)
{
	return (FlakeName){get_namespace_name_or_temp(get_rel_namespace(relation_id)),
					   get_rel_name(relation_id)};
}

char *
flake_quote_name(FlakeName name)
{
	return quote_qualified_identifier(name.schema, name.name);
}

Oid
flake_find_schema(const char *schema)
{
	return strcmp(schema, "pg_temp") == 0 ? LookupNamespaceNoError(schema)
										  : get_namespace_oid(schema, true);
}

static bool
is_in_schema(int cache, FlakeName name)
{
	return SearchSysCacheExists2(cache, CStringGetDatum(name.name),
								 ObjectIdGetDatum(flake_find_schema(name.schema)));
}

void
flake_check_name_is_free(FlakeName name, const char *hint)
{
	if (is_in_schema(RELNAMENSP, name))
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_TABLE),
						errmsg("relation \"%s\" already exists", name.name), errhint("%s", hint)));
	if (is_in_schema(TYPENAMENSP, name))
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("type \"%s\" already exists", name.name), errhint("%s", hint)));
}

static HTAB *
create_table(Size key_size, Size entry_size)
{
	HASHCTL control = {.keysize = key_size, .entrysize = entry_size, .hcxt = CurrentMemoryContext};

	return hash_create("flake renames", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

FlakeRenames *
flake_renames_create(void)
{
	FlakeRenames *renames = palloc(sizeof(FlakeRenames));

	*renames = (FlakeRenames){create_table(sizeof(Key), sizeof(ByName)),
							  create_table(sizeof(Oid), sizeof(ById)),
							  create_table(sizeof(Key), sizeof(Key))};
	return renames;
}

static void *
search(HTAB *table, FlakeName name, bool is_routine, HASHACTION action)
{
	Key key = {.is_routine = is_routine};

	namestrcpy(&key.schema, name.schema);
	namestrcpy(&key.name, name.name);
	return hash_search(table, &key, action, NULL);
}

void
flake_rename_schema(FlakeRenames *renames, const char *from, const char *to)
{
	FlakeSchemaRename *schema = palloc(sizeof(FlakeSchemaRename));

	*schema = (FlakeSchemaRename){from, to};
	renames->schemas = lappend(renames->schemas, schema);
}

void
flake_rename(FlakeRenames *renames, FlakeName from, FlakeName to, bool is_routine)
{
	ByName *entry = search(renames->by_name, from, is_routine, HASH_ENTER);

	entry->rename = (FlakeRename){from, to};
	search(renames->taken, to, is_routine, HASH_ENTER);
}

void
flake_rename_relation(FlakeRenames *renames, Oid relation_id, FlakeName from, FlakeName to)
{
	ById *entry = hash_search(renames->by_id, &relation_id, HASH_ENTER, NULL);

	entry->rename = (FlakeRename){from, to};
	flake_rename(renames, from, to, false);
}

static bool
is_taken(const FlakeRenames *renames, FlakeName name)
{
	return search(renames->taken, name, false, HASH_FIND) != NULL ||
		   is_in_schema(RELNAMENSP, name) || is_in_schema(TYPENAMENSP, name) ||
		   is_in_schema(STATEXTNAMENSP, name);
}

FlakeName
flake_choose_name(FlakeRenames *renames, Oid table_id, FlakeName from, const char *to_schema)
{
	const FlakeRename *table = flake_renamed_relation(renames, table_id);
	Size prefix = strlen(table->from.name);
	FlakeName to = {to_schema != NULL ? to_schema : table->to.schema};
	char *wanted = pstrdup(from.name);

	if (strncmp(from.name, table->from.name, prefix) == 0 && from.name[prefix] == '_')
		wanted = psprintf("%s%s", table->to.name, from.name + prefix);
	else if (strcmp(table->from.name, table->to.name) != 0 && strcmp(from.schema, to.schema) == 0)
		wanted = psprintf("%s_%s", table->to.name, from.name);
	truncate_identifier(wanted, (int) strlen(wanted), false);
	to.name = wanted;
	for (int attempt = 1; is_taken(renames, to); attempt++)
		to.name = makeObjectName(wanted, NULL, psprintf("%d", attempt));
	return to;
}

FlakeSchemaRename *
flake_renamed_schema(const FlakeRenames *renames, const char *from)
{
	ListCell *cell;

	foreach(cell, renames->schemas)
		if (strcmp(((FlakeSchemaRename *) lfirst(cell))->from, from) == 0)
			return lfirst(cell);
	return NULL;
}

const FlakeRename *
flake_renamed(const FlakeRenames *renames, FlakeName from, bool is_routine)
{
	const ByName *entry = search(renames->by_name, from, is_routine, HASH_FIND);

	return entry != NULL ? &entry->rename : NULL;
}

const FlakeRename *
flake_renamed_relation(const FlakeRenames *renames, Oid relation_id)
{
	const ById *entry = hash_search(renames->by_id, &relation_id, HASH_FIND, NULL);

	return entry != NULL ? &entry->rename : NULL;
}

Oid
flake_new_relation_id(const FlakeRenames *renames, Oid relation_id)
{
	FlakeName to = flake_renamed_relation(renames, relation_id)->to;

	return RangeVarGetRelid(makeRangeVar(pstrdup(to.schema), pstrdup(to.name), -1),
							AccessExclusiveLock, false);
}
