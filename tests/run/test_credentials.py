"""Which secret goes to which origin."""

import pytest

from pipeline.core.rules import Orders, Pace
from pipeline.core.seeds import parse_seed
from pipeline.run.credentials import make_setup
from pipeline.run.plan import make_plan

SEEDS = ["https://first:1@a.test/", "http://second:2@a.test/"]


@pytest.mark.parametrize("seeds", [SEEDS, SEEDS[::-1]])
def test_each_seed_keeps_its_own_password_and_only_secrets_hold_them(seeds, out):
    plan = make_plan(seeds, {"out": str(out), "render": "none", "header": ("X-Key: hush",)})
    setup = make_setup(plan, [], Orders(Pace(0, 1, None, {})), None)
    for seed in map(parse_seed, seeds):
        expected = {"X-Key": "hush", "Authorization": seed.authorization}
        assert setup.secrets.headers_for(seed.url) == expected
    assert setup.secrets.headers_for("https://b.test/") is None
    assert setup.rules.settings.header == ()
