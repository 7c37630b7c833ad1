"""The page in a real browser. Any error in its console, or request to elsewhere, fails a test."""

import contextlib
import os
import queue
import re
import shutil
import threading
from urllib.parse import urlencode

import pydantic
import pytest
import trio
from playwright.sync_api import expect, sync_playwright

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.web.servers import serving
from tests.web.shop import AWKWARD, HUGE, LONG, PRIVATE, SECRET, Order

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SPELLED = AWKWARD.replace("\u202e", "\\u202e").replace("\n", "\\u000a")
MARKUP = AWKWARD[:28]


def partition(state, name):
    return f"partition?{urlencode({'state': state, 'partition': name})}"


VIEWS = {  # each with some text that it shows at every level of access
    "": "Counted",
    "state?state=shop/order": "5 partitions",
    "state?state=shop/price&status=faulted": "TimeoutError",
    partition("shop/order", AWKWARD): "1 revision",
    partition("shop/order", LONG): "1 revision",
    partition("shop/token", "api"): "never shown",
    "live": "refreshed",
    "stuck": "3 items",
    "consumers": "First failed",
    "health": "Head checks",
}


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an asyncio loop running in this thread, so it ends with the module."""
    if (chromium := shutil.which("chromium")) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser
        browser.close()


class Site:
    """A failing shop and its inspector, on a thread of their own."""

    def __init__(self, shop, stocked):
        self._stocked = stocked
        self.shop, self.faulty = shop, FaultyProvider(sa.MemoryProvider())
        started = queue.Queue()
        self._thread = threading.Thread(target=trio.run, args=(self._run, started), daemon=True)
        self._thread.start()
        self.url, self._token, self._stop = started.get(timeout=60)

    async def _run(self, started):
        async with self.shop.open(self.faulty, stocked=self._stocked) as root, serving(root) as url:
            started.put((url, trio.lowlevel.current_trio_token(), stop := trio.Event()))
            await stop.wait()

    def call(self, function, *arguments):
        return trio.from_thread.run(function, *arguments, trio_token=self._token)

    def set(self, state, name, value):
        self.call(self.shop.root.handle(state, name).set, value)

    def close(self):
        self._token.run_sync_soon(self._stop.set)
        self._thread.join()


@pytest.fixture
def site(shop, request):
    with contextlib.closing(Site(shop, getattr(request, "param", True))) as site:
        yield site


@pytest.fixture
def page(browser, site):
    faults, origin = [], "/".join(site.url.split("/")[:3])

    def logged(message):
        if not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    with browser.new_context(base_url=site.url) as context:
        page = context.new_page()
        page.on("console", logged)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda sent: sent.url.startswith(origin) or faults.append(sent.url))
        yield page
    assert faults == []


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)


def press(page, name, confirm=False):
    page.get_by_role("button", name=name).first.click()
    if confirm:
        page.get_by_role("dialog").get_by_role("button", name=name).click()


@pytest.mark.parametrize(("access", "width"), [("OPERATE", 360), ("METADATA", 1280)])
def test_every_view_has_a_url_fits_the_screen_and_keeps_text_as_text(page, site, access, width):
    page.context.add_cookies([{"name": "access", "value": access, "url": site.url}])
    page.set_viewport_size({"width": width, "height": 700})
    seen = ""
    for view, text in VIEWS.items():
        page.goto(f"#/{view}")
        shows(page, text)
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width, view
        seen += page.locator("body").text_content()
    assert (MARKUP in seen, SPELLED in seen, "\u202e" in seen) == (True, True, False)
    assert SECRET not in seen
    assert [text in seen for text in (PRIVATE, "Discard", "Invalidate…")] == [
        access == "OPERATE"
    ] * 3


@pytest.mark.parametrize("site", [False], indirect=True)
def test_every_view_of_an_empty_root_says_so_in_the_dark_too(page):
    page.emulate_media(color_scheme="dark")
    for view, text in {
        "": "never",
        "state?state=shop/order": "Nothing is stored in this state",
        partition("shop/order", "ada"): "Nothing is stored",
        "live": "Waiting for commits",
        "stuck": "No message or effect",
        "consumers": "no consumers",
        "health": "Nothing is failing",
        "mistyped": "no such view",
    }.items():
        page.goto(f"#/{view}")
        shows(page, text)
    expect(page.locator("body")).to_have_css("background-color", "rgb(16, 19, 24)")


def test_the_views_show_counts_bytes_freshness_and_errors(page):
    page.goto("")
    rows = page.get_by_role("row").filter(has=page.locator(".shares"))
    price = rows.filter(has_text="shop/price").get_by_role("cell")
    expect(price).to_have_text(["shop/price", "", *"10001", "2", re.compile(r"^\d+ B$")])
    expect(rows.filter(has_text="shop/token")).to_contain_text("≤ 1.0 MB")
    for view, text in [
        (partition("shop/price", "tea"), re.compile(r"Fresh until\s*in (1 h|\d+ min)")),
        ("stuck", re.compile(f"ConnectionError.*{PRIVATE}")),
        ("consumers", re.compile(f"OSError.*{PRIVATE}")),
    ]:
        page.goto(f"#/{view}")
        shows(page, text)


def test_links_carry_any_name_through_a_reload_and_back(page):
    page.goto("#/state?state=shop/order")
    page.get_by_label("Partitions that start with").fill(AWKWARD[:-1])
    page.keyboard.press("Enter")
    shows(page, "1 partition")
    page.get_by_role("link", name=MARKUP).click()
    page.reload()
    assert page.locator("h1").text_content().endswith(SPELLED)
    shows(page, '"site": "007"')
    page.go_back()
    expect(page.get_by_label("Partitions that start with")).to_have_value(AWKWARD[:-1])


def test_numbers_keep_their_digits_and_keys_their_order(page, site):
    page.goto("#/partition?state=motto")
    value = page.locator("pre.json").first
    expect(value).to_have_text(f'{{ "2": 1e-7, "1": [ {HUGE}, {{}} ], "value": "{PRIVATE}" }}')
    site.set(site.shop.motto, None, ["x" * 30_000, 1.0])
    page.keyboard.press("r")
    with page.expect_download() as saving:
        press(page, "Save all of it")
    assert saving.value.path().read_text() == f'["{"x" * 30_000}",1.0]'
    page.goto(f"#/{partition('shop/order', 'ada')}")
    expect(page.locator("ins").first).to_have_text(str(HUGE))
    shows(page, "remind in 3 h")


def test_a_search_by_index_takes_text_numbers_and_ranges(page):
    page.goto("#/state?state=shop/order")
    for site, total, found in [
        ("007", "", "2 partitions"),
        ("berlin", str(HUGE), "1 partition"),
        ("berlin", f"1..{HUGE - 1}", "No partition matches"),
    ]:
        page.get_by_label("Index").select_option("site, total")
        page.get_by_label("site", exact=True).fill(site)
        page.get_by_label("total", exact=True).fill(total)
        press(page, "Find")
        shows(page, found)
        expect(page.get_by_label("total", exact=True)).to_have_value(total)


class Login(pydantic.BaseModel):
    site: str
    password: pydantic.SecretStr


def test_a_state_with_a_secret_field_is_shown_as_sensitive_and_cannot_be_searched(browser, shop):
    login = sa.State("login", Login, partitioned=True, indexes=["site"])
    shop.states.append(login)
    with contextlib.closing(Site(shop, False)) as site, browser.new_page(base_url=site.url) as page:
        site.set(login, "ada", Login(site="berlin", password=SECRET))
        page.goto("#/state?state=login")
        for text in "sensitive", "Declaration", "1 partition":
            shows(page, text)
        assert page.get_by_label("Index").count() == 0
        assert SECRET not in page.content()


def test_the_keyboard_reaches_rows_pages_and_views(page, site):
    site.call(site.shop.root.get_many, site.shop.price, [f"p{n:03}" for n in range(120)])
    page.goto("")
    for wait_for, keys in [
        ("Counted", ""),
        ("Show all", "j j j j j j j j k Enter"),  # four problems, and then the states
        ("100 partitions", "n"),
        ("22 partitions", "/ p 1 1 Enter"),
        ("10 partitions", "j j r Enter"),
        ("1 revision", "u"),
        ("100 partitions", "? Escape 3"),
        ("3 items", ""),
    ]:
        shows(page, wait_for)
        if wait_for == "1 revision":
            expect(page.locator("h1")).to_contain_text("p111")
        for key in keys.split():
            page.keyboard.press(key)
            expect(page.locator("dialog")).to_have_count(int(key == "?"))


def test_the_buttons_mend_and_what_destroys_asks_first(page, site):
    shop = site.shop
    page.goto("#/consumers")
    press(page, "Skip", confirm=True)
    shows(page, "caught up")
    assert "cy" in shop.handled and "bob" not in shop.handled
    press(page, "Forget", confirm=True)
    shows(page, "no consumers")
    page.goto("#/stuck")
    press(page, "Discard")
    page.keyboard.press("Enter")  # the focus is on Cancel
    expect(page.locator("dialog")).to_have_count(0)
    shop.broken = False
    press(page.get_by_role("row").filter(has_text="Charge"), "Retry")
    shows(page, "2 items")
    press(page, "Discard", confirm=True)
    expect(page.locator("#stuck-badge")).to_have_text("1")
    page.goto("#/")
    press(page, "Signal", confirm=True)
    expect(page.get_by_role("status")).to_contain_text("Invalidated")
    page.goto(f"#/{partition('shop/order', AWKWARD)}")
    press(page, "Invalidate", confirm=True)
    shows(page, "invalidated at position")


def test_commits_arrive_live_and_an_outage_is_announced_and_outlived(page, site):
    page.goto("#/live?state=shop/order")
    shows(page, "bob")
    site.set(site.shop.order, "newcomer", Order())
    expect(page.locator("tbody tr").first).to_contain_text("newcomer")
    expect(page.locator(".chart rect")).to_have_count(120)
    assert page.locator(".chart rect:not([height='0'])").count() > 0
    site.faulty.fail("read", times=None)
    expect(page.locator("#trouble")).to_contain_text("out of date")
    site.faulty.heal()
    site.set(site.shop.order, "latecomer", Order())
    page.keyboard.press("r")
    expect(page.locator("#trouble")).to_be_empty()
    shows(page, "latecomer")
    assert page.get_by_role("link", name="newcomer").count() == 1


def test_the_states_are_shown_while_they_are_still_being_counted(page):
    held = []
    page.route("**/api/states", lambda route: held.append(route))
    page.goto("")
    shows(page, "Counting…")
    shows(page, "shop/order")
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    shows(page, "Counted")
