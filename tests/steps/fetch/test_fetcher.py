"""The fetch policy, with a fake clock and no I/O. Each test plays the driver and the servers."""

import itertools
from types import SimpleNamespace

import pytest

from pipeline.core import limits, tasks, urls
from pipeline.core.messages import Feed, Job, Outage
from pipeline.core.rules import HostRule, Orders, Pace, Rules
from pipeline.core.secrets import Secrets
from pipeline.core.settings import Settings
from pipeline.core.tasks import Task
from pipeline.steps import addresses
from pipeline.steps.fetch import fetcher, origins, quotas, wire
from pipeline.steps.fetch.fetcher import Fetcher

HOST = "a.test"
SITE = f"http://{HOST}"
ROBOTS = "/robots.txt"
LAST_ATTEMPT = 2


class Worker:
    """Wraps a Fetcher. A URL on SITE is written as its path."""

    def __init__(self, *, per_host=4, rule=None, statuses=None, **settings):
        self.now = 0.0
        hosts = {HOST: rule} if rule else {}
        orders = Orders(Pace(0, per_host, None, hosts))
        settings = Settings(retries=LAST_ATTEMPT, **settings)
        rules = Rules(settings, frozenset(), orders, hosts, statuses=statuses or {})
        self.fetcher = Fetcher(rules, Secrets(), lambda: self.now)
        self.in_flight = {}
        self.responses = []
        self._ids = itertools.count()

    def job(self, path, task=None, **fields):
        url = SITE + path if path.startswith("/") else path
        return Job(next(self._ids), url, tasks.encode(task) if task else url, **fields)

    def feed(self, *jobs, **fields):
        """Feed jobs or paths, and return the jobs' ids."""
        jobs = [self.job(job) if isinstance(job, str) else job for job in jobs]
        self.fetcher.feed(Feed(jobs, **fields))
        return [job.id for job in jobs]

    def start(self, after=0.0):
        """Let some seconds pass, and return the paths of the requests that then start."""
        self.now += after
        started = list(iter(self.fetcher.next_transfer, None))
        paths = [transfer.url.removeprefix(SITE) for transfer in started]
        self.in_flight.update(zip(paths, started, strict=True))
        return paths

    def answer(self, path, status=200, body=b"", headers=None):
        self.end(path, status=status, body=body, headers=headers or {})

    def fail(self, path, *, transient=True):
        self.end(path, error="no route", transient=transient)

    def end(self, path, **outcome):
        transfer = self.in_flight.pop(path)
        for name, value in outcome.items():
            setattr(transfer, name, value)
        self.fetcher.ended(transfer)

    def report(self):
        report, self.responses = self.fetcher.take()
        return report

    def warm_up(self):
        """Fetch an empty robots.txt and the page /good, which becomes the probe URL."""
        self.feed("/good")
        for path in (ROBOTS, "/good"):
            assert self.start() == [path]
            self.answer(path)
        self.report()
        return self


@pytest.fixture
def make(monkeypatch):
    """Makes a worker, whose clock also stands for the wall clock."""

    def make_worker(**options):
        worker = Worker(**options)
        for module in (fetcher, origins, quotas, wire):  # Dask's threads keep the real one
            monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: 1.7e9 + worker.now))
        return worker

    return make_worker


@pytest.fixture
def worker(make):
    return make()


# robots.txt


def test_jobs_wait_for_one_robots_txt_and_obey_it(worker):
    allowed, shut = worker.feed("/a", "/shut")
    assert worker.start() == [ROBOTS]
    worker.feed("/b")
    assert worker.start() == []
    worker.answer(ROBOTS, body=b"User-agent: *\nDisallow: /shut")
    assert worker.start() == ["/a", "/b"]
    worker.answer("/a", body=b"hello")
    report = worker.report()
    assert (report.fetched, report.size, report.in_flight) == ([allowed], 5, 1)
    assert report.refused == [(shut, "robots.txt disallows it")]
    assert [response.body for response in worker.responses] == [b"hello"]


@pytest.mark.parametrize("status", [401, 403, 404, 410])
def test_a_missing_robots_txt_allows_everything(worker, status):
    worker.feed("/a")
    worker.start()
    worker.answer(ROBOTS, status, b"User-agent: *\nDisallow: /")
    assert worker.start() == ["/a"]


def test_robots_txt_is_asked_for_again_when_it_has_expired(worker):
    worker.warm_up()
    worker.now += limits.ROBOTS_LIFETIME - 1
    worker.feed("/a")
    assert worker.start() == ["/a"]
    worker.now += 2
    [late] = worker.feed("/b")
    assert worker.start() == [ROBOTS]
    worker.answer(ROBOTS, body=b"User-agent: *\nDisallow: /")
    assert worker.report().refused == [(late, "robots.txt disallows it")]


def test_a_redirected_robots_txt_holds_for_the_origin_that_was_asked(worker):
    worker.feed("/a", "/shut")
    worker.start()
    worker.answer(ROBOTS, 301, headers={"location": "http://b.test/rules"})
    assert worker.start() == ["http://b.test/rules"]
    worker.answer("http://b.test/rules", body=b"User-agent: *\nDisallow: /shut")
    assert worker.start() == ["/a"]


def test_a_robots_txt_that_redirects_for_ever_counts_as_missing(worker):
    worker.feed("/a")
    for _ in range(limits.ROBOTS_REDIRECTS + 1):
        assert worker.start() == [ROBOTS]
        worker.answer(ROBOTS, 302, headers={"location": ROBOTS})
    assert worker.start() == ["/a"]


def test_an_unreachable_robots_txt_is_retried_with_backoff_and_then_allows_nothing(worker):
    ids = worker.feed("/a", "/b")
    worker.start()
    for seconds in (1, 2):
        worker.answer(ROBOTS, 503)
        assert worker.start(after=seconds - 0.5) == []
        assert worker.start(after=0.5) == [ROBOTS]
    worker.answer(ROBOTS, 503)
    report = worker.report()
    assert (report.given_up, report.returned) == ({SITE: "robots.txt: status 503"}, ids)
    assert worker.start(after=1000) == []


def test_a_dead_host_fails_one_page_and_returns_the_rest(worker):
    first, *rest = worker.feed("/a", "/b", "/c")
    worker.start()
    worker.fail(ROBOTS, transient=False)
    report = worker.report()
    assert (report.fetched, report.returned, report.answered) == ([first], rest, False)
    assert worker.responses[0].error == report.given_up[SITE] == "robots.txt: no route"


def test_a_host_that_never_answered_is_left_to_another_worker_which_tries_once(make):
    first = make()
    ids = first.feed("/a", can_move=True)
    for _ in range(LAST_ATTEMPT + 1):
        assert first.start(after=10) == [ROBOTS]
        first.fail(ROBOTS)
    report = first.report()
    assert report.outages == {SITE: Outage("robots.txt: no route", None)}
    assert (report.returned, report.given_up) == (ids, {})

    second = make()
    second.feed("/a", can_move=True, second_tries={HOST})
    second.start()
    second.fail(ROBOTS)
    assert second.report().given_up == {SITE: "robots.txt: no route"}


def test_a_failing_robots_txt_is_an_outage_of_an_origin_that_has_answered_before(worker):
    ids = worker.feed("/a", probe_urls={SITE: f"{SITE}/good"})
    worker.start()
    worker.answer(ROBOTS, 502)
    report = worker.report()
    assert report.outages == {SITE: Outage("robots.txt: status 502", f"{SITE}/good")}
    assert (report.returned, report.given_up) == (ids, {})


def test_a_crawl_delay_is_kept_and_reported(worker):
    worker.feed("/a", "/b")
    worker.start()
    worker.answer(ROBOTS, body=b"User-agent: *\nCrawl-delay: 5")
    assert worker.report().gaps == {HOST: 5}
    assert [worker.start(after) for after in (4, 1, 4, 1)] == [[], ["/a"], [], ["/b"]]


def test_a_crawl_delay_past_the_limit_gives_the_origin_up(worker):
    ids = worker.feed("/a")
    worker.start()
    worker.answer(ROBOTS, body=b"User-agent: *\nCrawl-delay: %d" % (limits.CRAWL_DELAY + 1))
    report = worker.report()
    assert "Crawl-delay" in report.given_up[SITE]
    assert report.returned == ids


@pytest.mark.parametrize(
    ("status", "listed"), [(200, f"{SITE}/map.xml"), (503, f"{SITE}/sitemap.xml")]
)
def test_an_ignored_robots_txt_is_read_only_for_its_sitemaps(make, status, listed):
    worker = make(rule=HostRule(robots=False))
    worker.feed("/a")
    assert worker.start() == ["/a"]
    worker.feed(worker.job("/", tasks.internal(tasks.SITEMAP_LIST, f"{SITE}/")))
    assert worker.start() == [ROBOTS]
    worker.answer(ROBOTS, status, f"User-agent: *\nDisallow: /\nSitemap: {SITE}/map.xml".encode())
    worker.feed("/b")
    assert worker.start() == ["/b"]
    assert not worker.report().given_up
    assert worker.responses[0].body.decode() == listed


def test_an_origin_at_a_private_address_is_refused_without_another_request(worker):
    ids = worker.feed("/a")
    worker.start()
    worker.end(ROBOTS, refused=True)
    ids += worker.feed("/b")
    assert worker.start() == []
    assert worker.report().refused == [(job_id, addresses.REFUSAL) for job_id in ids]


def test_behind_a_proxy_a_private_name_is_refused_before_it_reaches_the_transport(make):
    worker = make(proxy="http://proxy.test")
    [job_id] = worker.feed("http://localhost/")
    assert worker.start() == []
    assert worker.report().refused == [(job_id, addresses.REFUSAL)]


# Retries and Retry-After


def test_a_transient_failure_is_retried_and_any_other_is_the_response(worker):
    flaky, *final = worker.warm_up().feed("/flaky", "/gone", "/broken", "/large")
    worker.start()
    worker.answer("/flaky", 500)
    worker.answer("/gone", 404)
    worker.fail("/broken", transient=False)
    worker.end("/large", status=200, body=b"start", too_large=True)
    report = worker.report()
    assert (report.retry, report.fetched) == ([(flaky, "status 500")], final)
    gone, broken, large = worker.responses
    assert (gone.status, broken.error, large.body) == (404, "no route", b"")
    assert "--max-bytes" in large.error


def test_a_tasks_own_retries_replace_the_setting(worker):
    job = worker.job("/a", Task(f"{SITE}/a", retries=5), attempt=4)
    worker.warm_up().feed(job)
    worker.start()
    worker.answer("/a", 500)
    assert worker.report().retry == [(job.id, "status 500")]


def test_a_status_that_the_handler_takes_is_not_retried(make):
    worker = make(statuses={tasks.DEFAULT_HANDLER: frozenset({503})}).warm_up()
    ids = worker.feed("/a")
    worker.start()
    worker.answer("/a", 503)
    assert worker.report().fetched == ids


def test_not_modified_is_left_for_the_driver_to_complete(worker):
    job = worker.job("/a", conditions={"If-None-Match": "1"})
    worker.warm_up().feed(job)
    worker.start()
    assert worker.in_flight["/a"].request_headers["If-None-Match"] == "1"
    worker.answer("/a", 304)
    report = worker.report()
    assert (report.fetched, [response.job for response in report.deferred]) == ([], [job])


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [(503, {"retry-after": "30"}, 30), (429, {"retry-after": "30"}, 30), (429, {}, 2)],
)
def test_retry_after_pauses_its_host_alone(make, status, headers, seconds):
    worker = make(per_host=1).warm_up()
    worker.feed(worker.job("/a", attempt=1), "/b")
    worker.start()
    worker.answer("/a", status, headers=headers)
    assert worker.report().pauses == {HOST: seconds}
    worker.feed("http://b.test/")
    assert worker.start(after=seconds - 0.5) == ["http://b.test/robots.txt"]
    assert worker.start(after=0.5) == ["/b"]


def test_a_retry_after_past_the_limit_gives_the_origin_up_and_uses_no_attempt(make):
    worker = make(per_host=1).warm_up()
    ids = worker.feed("/a", "/b")
    worker.start()
    worker.answer("/a", 503, headers={"retry-after": str(limits.RETRY_AFTER + 1)})
    report = worker.report()
    assert "Retry-After" in report.given_up[SITE]
    assert (sorted(report.returned), report.retry, report.pauses) == (ids, [], {})


def test_a_pause_from_the_driver_is_kept(worker):
    worker.feed("/a", pauses={HOST: 7})
    assert [worker.start(after) for after in (6, 1)] == [[], [ROBOTS]]


def test_a_rate_limit_doubles_the_cooldown_and_uses_no_attempt(make):
    worker = make(rule=HostRule(cooldown=10)).warm_up()
    job = worker.job("/a")
    for seconds in (10, 20, 40):
        worker.feed(job)
        assert worker.start(after=100) == ["/a"]
        worker.answer("/a", 429)
        report = worker.report()
        assert (report.pauses, report.returned, report.retry) == ({HOST: seconds}, [job.id], [])


# Probes and outages


def test_a_last_attempt_counts_only_after_a_probe_has_been_answered(worker):
    ids = worker.warm_up().feed(worker.job("/bad", attempt=LAST_ATTEMPT))
    worker.start()
    worker.answer("/bad", 503, b"sorry")
    assert not worker.report().is_worth_sending()
    assert worker.start() == ["/good"]
    assert worker.in_flight["/good"].request_headers["Cache-Control"] == "no-cache"
    worker.answer("/good")
    report = worker.report()
    assert (report.fetched, report.outages) == (ids, {})
    assert (worker.responses[0].status, worker.responses[0].body) == (503, b"sorry")


def test_a_failed_probe_is_an_outage_which_uses_no_attempt(make):
    worker = make(per_host=2).warm_up()
    bad, slow, queued = worker.feed(worker.job("/bad", attempt=LAST_ATTEMPT), "/slow", "/queued")
    assert worker.start() == ["/bad", "/slow"]
    worker.fail("/bad")
    assert worker.start(after=1) == ["/good"]
    worker.fail("/good")
    worker.fail("/slow")  # it began before the outage was confirmed
    report = worker.report()
    assert report.outages == {SITE: Outage("no route", f"{SITE}/good")}
    assert report.returned == [queued, bad, slow]
    assert (report.fetched, report.retry, report.given_up) == ([], [], {})
    assert report.pauses[HOST] > 0


def test_probes_grow_rarer_while_they_find_the_origin_up(worker):
    worker.warm_up()
    probed_after = []
    for failures in range(1, 47):
        worker.feed("/bad")
        worker.start()
        worker.answer("/bad", 500)
        if worker.start() == ["/good"]:
            probed_after.append(failures)
            worker.answer("/good")
    assert probed_after == [2, 2 + 4, 6 + 8, 14 + 16, 30 + 16]
    assert len(worker.report().retry) == 46


def test_a_request_that_may_change_something_is_never_repeated_as_a_probe(worker):
    worker.warm_up().feed(worker.job("/order", Task(f"{SITE}/order", method="POST")))
    worker.feed(worker.job("/bad", attempt=LAST_ATTEMPT))
    worker.start()
    worker.answer("/order")
    worker.fail("/bad")
    assert worker.start() == ["/good"]


def test_an_outside_link_that_is_only_checked_gets_no_probe(worker):
    ids = worker.warm_up().feed(worker.job("/a", tasks.internal(tasks.CHECK, f"{SITE}/a")))
    worker.start()
    worker.answer("/a", 503)
    assert (worker.start(), worker.report().fetched) == ([], ids)


# Giving up


def fail_pages(worker, count, status=503, **fields):
    """Fail pages at their last attempts, answer each probe, and return what was given up."""
    for _ in range(count):
        worker.feed(worker.job("/bad", attempt=LAST_ATTEMPT, **fields))
        while paths := worker.start():
            for path in paths:
                worker.answer(path, status if path == "/bad" else 200)
    return worker.report().given_up


def test_an_origin_that_serves_no_page_is_given_up(worker):
    assert not fail_pages(worker, limits.FAILURES_IN_A_ROW - 1)
    reason = f"{limits.FAILURES_IN_A_ROW} pages in a row failed, the last with status 503"
    assert fail_pages(worker, 1) == {SITE: reason}
    ids = worker.feed("/later")
    assert (worker.start(), worker.report().returned) == ([], ids)


def test_an_origin_that_still_serves_a_page_is_given_up_much_later(worker):
    assert not fail_pages(worker.warm_up(), limits.FAILURES_WHILE_UP - 1)
    assert SITE in fail_pages(worker, 1)


@pytest.mark.parametrize("fields", [{"status": 500}, {"status": 408}, {"has_row": True}])
def test_failures_that_say_little_of_the_host_do_not_give_it_up(worker, fields):
    assert not fail_pages(worker, limits.FAILURES_IN_A_ROW + 1, **fields)


def test_an_answer_ends_a_run_of_failures(worker):
    for _ in range(2):
        assert not fail_pages(worker, limits.FAILURES_IN_A_ROW - 1)
        assert not fail_pages(worker, 1, status=404)


def test_giving_up_spares_the_other_scheme_of_the_host(worker):
    secure = f"https://{HOST}"
    worker.feed("/a", f"{secure}/a")
    worker.start()
    worker.answer(f"{secure}/robots.txt")
    worker.fail(ROBOTS, transient=False)
    assert [urls.origin_of(url) for url in worker.start()] == [secure]


# Recalls


def test_a_recall_returns_what_has_not_started_and_brings_a_new_pace(make):
    worker = make(per_host=1).warm_up()
    started, queued, parked = worker.feed("/a", "/b", "http://b.test/")
    worker.start()
    worker.feed("/c", "/d", "/e", recalls=1, orders=Orders(Pace(0, 3, None, {})))
    assert worker.start() == ["/c", "/d"]
    worker.answer("/a")
    report = worker.report()
    assert (report.recalls, report.returned, report.fetched) == (1, [queued, parked], [started])


def test_a_recall_is_carried_out_once(worker):
    worker.feed("/a", recalls=1)
    assert worker.report().recalls == 1
    worker.feed("/b", recalls=1)
    assert not worker.report().is_worth_sending()


def test_a_recall_withdraws_a_request_for_robots_txt_and_a_later_job_renews_it(worker):
    ids = worker.feed("/a")
    worker.feed(recalls=1)
    assert (worker.start(), worker.report().returned) == ([], ids)
    worker.feed("/a", recalls=1)
    assert worker.start() == [ROBOTS]


def test_a_recall_withdraws_a_probe_and_returns_the_job_that_waited_for_it(worker):
    ids = worker.warm_up().feed(worker.job("/bad", attempt=LAST_ATTEMPT))
    worker.start()
    worker.fail("/bad")
    worker.feed(recalls=1)
    assert (worker.start(), worker.report().returned) == ([], ids)


@pytest.mark.parametrize("outcome", [{"refused": True}, {"error": "no route"}])
def test_a_recall_gives_an_origin_another_chance(worker, outcome):
    worker.feed("/a")
    worker.start()
    worker.end(ROBOTS, **outcome)
    worker.feed("/b")
    assert worker.start() == []
    worker.feed("/b", recalls=1)
    assert worker.start() == [ROBOTS]


def test_an_overtaken_feed_loses_its_jobs_and_orders_but_its_pauses_hold(worker):
    worker.warm_up().feed("/new", "/newer", recalls=2, share=8)
    outdated = Orders(Pace(0, 1, None, {}))
    ids = worker.feed("/old", recalls=1, orders=outdated, share=1, pauses={HOST: 5})
    assert (worker.report().returned, worker.fetcher.share) == (ids, 8)
    assert [worker.start(after) for after in (4, 1)] == [[], ["/new", "/newer"]]


@pytest.mark.parametrize(("number", "next_request"), [(3, ROBOTS), (1, "/b")])
def test_an_idle_host_is_forgotten_unless_a_later_feed_has_come_first(number, next_request):
    worker = Worker()
    worker.feed("/a", number=2)
    for path in (ROBOTS, "/a"):
        assert worker.start() == [path]
        worker.answer(path)
    worker.feed(idle_hosts=[HOST], idle_sites=[HOST], number=number)
    worker.feed("/b", number=4)
    assert worker.start() == [next_request]


def test_a_transfer_that_breaks_after_the_worker_has_paused_it_uses_no_attempt():
    worker = Worker(rule=HostRule(robots=False))
    ids = worker.feed("/large")
    worker.start()
    worker.end("/large", status=200, error="closed", transient=True, was_paused=True)
    report = worker.report()
    assert (report.returned, report.retry) == (ids, [])
