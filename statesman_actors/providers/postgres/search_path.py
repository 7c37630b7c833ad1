"""Which schema on the `search_path` holds the ledger."""

from ..._model.errors import ProviderError
from .wire import Statement, Wire

# The setting is taken apart here, since `current_schemas` hides a schema that the role may not use.
_LEDGERS = Statement("""
WITH path AS (
  SELECT COALESCE(replace(item[1], '""', '"'), lower(item[2])) AS name
  FROM regexp_matches(
    current_setting('search_path'), '"((?:[^"]|"")*)"|([^,[:space:]]+)', 'g') AS item
)
SELECT quote_ident(n.nspname), CAST(has_schema_privilege(n.oid, 'USAGE') AS integer)
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relname = 'statesman_format' AND n.nspname = ANY(current_schemas(false) || ARRAY(
  SELECT CAST(CASE name WHEN '$user' THEN current_user ELSE name END AS name) FROM path))
ORDER BY 1
""")
_FIRST = Statement("SELECT COALESCE(quote_ident(current_schema()), '')")
_CHOOSE = "with `options=-csearch_path=NAME` in the conninfo, or `ALTER ROLE … SET search_path`"


def ledger_schema(wire: Wire, store: str) -> str:
    """The quoted name of the schema that has the ledger, or else of the one to create it in."""
    found = wire.exchange([_LEDGERS])
    if not found:
        return str(wire.exchange([_FIRST])[0][0])
    if len(found) > 1:
        raise ProviderError(
            f"{store} has more than one ledger on its search_path, in the schemas "
            f"{' and '.join(name for name, _ in found)}. Choose one {_CHOOSE}."
        )
    name, usable = found[0]
    if not usable:
        raise ProviderError(
            f"{store} has a ledger in the schema {name}, which this role may not use. "
            f"Grant it USAGE on that schema, or choose another {_CHOOSE}."
        )
    return str(name)
