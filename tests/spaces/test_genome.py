import csv

import pytest

import lonas
from lonas.spaces.registry import space_of
from tests.support import shared_table


def test_round_trip_and_length():
    text = "8-4-2-1_8-8-1-1_8-4-1-1+16-4-2-0_8-4-1-1_16-4-1-1_8-16-1-1"
    genome = lonas.Genome.parse(text)
    assert (str(genome), genome.length) == (text, 22)
    assert space_of(text).cost(text)["macs"] == 25_681_920


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "unit 1, block 1"),
        ("8-4-2-1_8-4-1", "unit 1, block 2"),
        ("8-4-2-1+", "unit 2, block 1"),
        ("8-4-2-1+8-4-3-1", "unit 2, block 1.*f must be"),
        ("8-4-2-2", "hasSENet"),
        ("0-4-2-1", "1 or more"),
        ("_".join(["8-4-1-1"] * 129), "limit is 128"),
        ("9999-9999-1-0", "limit is 200M"),
    ],
)
def test_bad_genomes_name_their_cause(text, cause):
    with pytest.raises(lonas.LonasError, match=cause):
        lonas.build_network(text)


def test_every_logged_genome_has_the_listed_cost():
    rows = list(csv.DictReader(shared_table("reg_genomes.csv").read_text().splitlines()))
    assert len(rows) == 282
    for row in rows:
        cost = space_of(row["genome"]).cost(row["genome"])
        assert cost == {name: int(row[name]) for name in ("params", "macs")}
