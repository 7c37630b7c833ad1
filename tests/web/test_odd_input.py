"""Whatever a parameter holds, the answer is a result or a refusal that says why."""

import json

import statesman_actors as sa
from tests.web.servers import looking_at, read
from tests.web.shop import AWKWARD, Order

TEXTS = "", "\0", "é\U0010ffff", AWKWARD, "9" * 5000, "-1"
JSON = None, True, 1.5, 10**30, [], [[1]], {}, {"low": []}, {"low": 2, "high": "a"}, "\ud800", "NaN"


def check(answer):
    assert answer.status_code in (200, 400, 404), (answer.request.url, answer.request.content)
    assert answer.status_code == 200 or answer.json()["error"]


async def test_no_parameter_of_a_read_makes_a_server_error(shop, provider):
    order = {"state": "shop/order"}
    search = order | {"where": '{"site":"berlin"}'}
    async with shop.open(provider, failing=False) as root, looking_at(root) as client:
        for route, given, names in [
            ("partitions", order, "state prefix after"),
            ("partitions", search, "where after"),
            ("history", order | {"partition": "ada"}, "partition before"),
            ("stuck", {}, "after"),
        ]:
            for name in names.split():
                for text in TEXTS:
                    check(await client.get(f"api/{route}", params=given | {name: text}))
        for odd in JSON:
            for where in {"site": odd}, {"site": "berlin", "total": odd}, {"price": odd}:
                parameters = order | {"where": json.dumps(where)}
                check(await client.get("api/partitions", params=parameters))


async def test_no_field_of_an_action_makes_a_server_error(shop):
    async with shop.open(sa.MemoryProvider(), failing=False) as root, looking_at(root) as client:
        for route, given, names in [
            ("invalidate", {"state": "shop/price"}, "state partition prefix"),
            ("signal", {"name": "prices"}, "name partition"),
            ("retry", {}, "id"),
            ("skip", {"consumer": "mailer", "position": 1}, "consumer position"),
            ("forget", {}, "consumer"),
        ]:
            for name in names.split():
                for odd in *TEXTS, None, 1.5, [], "\ud800":
                    body, kind = json.dumps(given | {name: odd}), "application/json"
                    headers = {"Content-Type": kind}
                    check(await client.post(f"api/{route}", content=body, headers=headers))


async def test_a_search_is_paged_through_names_and_values_in_any_script(shop, provider):
    names = ["åsa", "zoë", "東京", AWKWARD]
    async with shop.open(provider, stocked=False) as root, looking_at(root) as client:
        for name in names:
            await root.handle(shop.order, name).set(Order("köln"))
        found, more = [], {}
        while more.get("after", "") is not None:
            where = '{"site":"köln"}'
            page = await read(
                client, "partitions", state="shop/order", where=where, limit=1, **more
            )
            found += [row["partition"] for row in page["partitions"]]
            more = {"after": page["next_after"]}
        assert sorted(found) == sorted(names)
