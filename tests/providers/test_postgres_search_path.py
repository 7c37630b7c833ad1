"""Which ledger a provider uses when the search path has several schemas."""

import subprocess
import sys

import pytest

import statesman_actors as sa
from tests.postgres_cluster import sql, with_parameters
from tests.providers.postgres_proxy import Proxy

counter = sa.State("counter", int, initial=0)


class Path:
    """`url` searches an empty schema, `early`, before the schema `late`."""

    def __init__(self, early_url, late_url):
        self.early_url, self.late_url = early_url, late_url
        [(self.early,)] = sql(early_url, "SELECT current_schema()")
        [(self.late,)] = sql(late_url, "SELECT current_schema()")
        self.options = f'-csearch_path={self.early},"{self.late}"'
        self.url = with_parameters(late_url, options=self.options)

    def tables_in_early(self):
        return sql(self.url, "SELECT tablename FROM pg_tables WHERE schemaname = %s", [self.early])


@pytest.fixture
def path(postgres, postgres_schemas):
    with postgres_schemas.fresh() as early_url:
        yield Path(early_url, postgres.location)


def opened(url, **options):
    return sa.open_root("app", [counter], sa.PostgresProvider(url, **options))


async def store(url, value, **options):
    async with opened(url, **options) as root:
        await root.handle(counter).set(value)


async def stored(url, **options):
    async with opened(url, **options) as root:
        return (await root.handle(counter).get()).value


def command(*arguments):
    program = "from statesman_actors._cli import main; raise SystemExit(main())"
    return subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True
    )


async def test_a_new_ledger_goes_in_the_first_schema(path):
    await store(path.url, 1)
    assert await stored(path.early_url, read_only=True) == 1


async def test_a_ledger_later_on_the_path_is_used(path):
    await store(path.late_url, 7)
    assert await stored(path.url) == await stored(path.url, read_only=True) == 7
    await store(path.url, 8, namespace="new")
    assert await stored(path.late_url, namespace="new", read_only=True) == 8
    assert command("verify", path.url, "--namespace", "new").returncode == 0
    assert path.tables_in_early() == []


async def test_two_ledgers_on_the_path_are_refused_by_name(path):
    await store(path.late_url, 7)
    await store(path.early_url, 1)
    both = " and ".join(sorted([path.early, path.late]))
    for read_only in False, True:
        with pytest.raises(sa.ProviderError, match=f"{both}. Choose one"):
            await stored(path.url, read_only=read_only)
    refused = command("verify", path.url)
    assert refused.returncode != 0
    assert both in refused.stderr


async def test_a_ledger_that_the_role_may_not_use_is_not_passed_over(path):
    await store(path.late_url, 7)
    role = f"{path.early}_role"
    sql(path.url, f"CREATE ROLE {role}; GRANT ALL ON SCHEMA {path.early} TO {role}")
    try:
        with pytest.raises(sa.ProviderError, match=f"schema {path.late}, .* USAGE"):
            await stored(with_parameters(path.url, options=f"{path.options} -crole={role}"))
        assert path.tables_in_early() == []
    finally:
        sql(path.url, f"DROP OWNED BY {role}; DROP ROLE {role}")


async def test_a_schema_whose_name_needs_quotes_is_found(path):
    await store(path.late_url, 7)
    odd = f'''"Odd,""'{path.late}"'''
    sql(path.url, f"ALTER SCHEMA {path.late} RENAME TO {odd}")
    try:
        url = with_parameters(path.url, options=f"-csearch_path={path.early},{odd}")
        assert await stored(url) == 7
    finally:
        sql(path.url, f"ALTER SCHEMA {odd} RENAME TO {path.late}")


@pytest.mark.parametrize("reconnect", [False, True])
async def test_a_second_ledger_does_not_take_the_place_of_an_open_one(path, reconnect):
    await store(path.late_url, 7)
    with Proxy(path.url) as proxy:
        provider = sa.PostgresProvider(proxy.url)
        async with sa.open_root("app", [counter], provider) as root:
            await store(path.early_url, 100)
            if reconnect:
                proxy.cut_all()
            assert (await root.handle(counter).update(lambda n: n + 1)).value == 8
            assert [past.value for past in await root.handle(counter).history()] == [8, 7]
            assert (await sa.verify(provider)).records == 2
    assert (await stored(path.late_url), await stored(path.early_url)) == (8, 100)


async def test_a_namespace_whose_id_went_to_another_is_not_mistaken_for_it(postgres):
    with Proxy(postgres.location) as proxy:
        async with opened(proxy.url) as root:
            sql(postgres.location, "DELETE FROM statesman_namespaces")
            await store(postgres.location, 100, namespace="other")
            with pytest.raises(sa.ProviderError, match="no longer has the namespace 'default'"):
                await root.handle(counter).set(1)
            proxy.cut_all()
            with pytest.raises(sa.ProviderError, match="no longer has the namespace 'default'"):
                await root.handle(counter).get()
    assert await stored(postgres.location, namespace="other") == 100
