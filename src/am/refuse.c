/*
 * Logical decoding sees nothing of a flake table's rows. TRUNCATE needs no guard: PostgreSQL logs
 * it for any table, so subscribers get it.
 */
#include "postgres.h"

#include "catalog/pg_publication.h"
#include "utils/rel.h"

#include "src/am/refuse.h"
#include "src/base/settings.h"

static bool
is_published(Relation relation, CmdType operation)
{
	PublicationDesc publication;

	RelationBuildPublicationDesc(relation, &publication);
	return operation == CMD_INSERT	 ? publication.pubactions.pubinsert
		   : operation == CMD_UPDATE ? publication.pubactions.pubupdate
									 : publication.pubactions.pubdelete;
}

/* A rewrite changes no row, and is not published for a heap table either. */
bool
flake_is_replicated(Relation relation, CmdType operation)
{
	return !flake_allow_unpublished_writes && !OidIsValid(relation->rd_rel->relrewrite) &&
		   is_published(relation, operation);
}

void
flake_refuse_if_replicated(Relation relation, CmdType operation)
{
	if (!flake_is_replicated(relation, operation))
		return;
	ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot %s flake table \"%s\" because a publication includes it",
						   operation == CMD_INSERT	 ? "insert into"
						   : operation == CMD_UPDATE ? "update"
													 : "delete from",
						   RelationGetRelationName(relation)),
					errdetail("Subscribers would not receive the change."),
					errhint("Take the table out of the publication, or turn on "
							"flake.allow_unpublished_writes to write without publishing.")));
}
