import itertools
import math
import random

import pytest

from pipeline.results.drawing.placing import place

SHAPES = {
    "star": lambda page, _: 0,
    "chain": lambda page, _: page - 1,
    "ternary": lambda page, _: (page - 1) // 3,
    "random": lambda page, chance: chance.randrange(page),
    "forest": lambda page, chance: chance.choice([None, chance.randrange(page)]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [2, 3, 9, 30, 41, 100, 250])
def test_cards_never_overlap_and_fill_a_landscape_sheet(shape, count):
    chance = random.Random(count)
    parents = [None, *(SHAPES[shape](page, chance) for page in range(1, count))]
    sizes = [chance.choice([0.9, 1, 1, 1, 1.3, 2.2]) for _ in parents]
    places = place(parents, None if shape == "forest" else 0, sizes)

    for a, b in itertools.combinations(places, 2):
        assert max(abs(a.x - b.x), abs(a.y - b.y)) >= (a.size + b.size) / 2 - 1e-9
    width = max(p.x for p in places) - min(p.x for p in places) + 1
    height = max(p.y for p in places) - min(p.y for p in places) + 1
    if count >= 30:
        assert 1.1 < width / height < 1.9
        assert width * height < 4 * sum(size**2 for size in sizes)


def test_a_hub_shares_its_branch_with_the_pages_under_it():
    places = place([None, 0, 0, 0, 1, 1, 1, 2, 2, 2], 0, [1] * 10)
    assert [p.branch for p in places] == [None, 0, 1, None, 0, 0, 0, 1, 1, 1]
    assert (places[0].x, places[0].y) == pytest.approx((0, 0), abs=0.3)


@pytest.mark.parametrize(
    "parents",
    [
        [None, 0, *[1] * 24, *[0] * 10],
        [None, *(random.Random(page).randrange(max(1, page // 2)) for page in range(1, 48))],
    ],
    ids=["one large section", "nested sections"],
)
def test_a_section_lies_by_its_parent(parents):
    places = place(parents, 0, [1] * len(parents), hub_children=1)
    lengths = [
        math.dist((child.x, child.y), (places[parent].x, places[parent].y))
        for child, parent in zip(places, parents, strict=True)
        if parent
    ]
    assert sum(lengths) / len(lengths) < 3.3 and max(lengths) < 5.5
