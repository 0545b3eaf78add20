import copy
import random
from dataclasses import replace

import pytest

from lonas import LonasError
from lonas.costs.budget import Budget
from lonas.evolution.engine import Evolution
from lonas.evolution.plan import Plan
from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Candidate, SearchState
from lonas.evolution.summary import best_so_far, logbook, pareto_front, standings
from lonas.fitness.registry import fitness_named
from lonas.runtime.seeds import derive_seed
from lonas.spaces.nasbench201.space import Space201
from lonas.spaces.reg.rules import RegRules
from lonas.spaces.reg.space import RegSpace
from lonas.spaces.spec import NetworkSpec

PAPER = Plan(40, 50, (15, 30))
SMALL = Plan(7, 8, (2, 5), finalists=3)
NTK = fitness_named("ntk").ranking


def condition(genome):
    return 1 + derive_seed(genome) % 10**6 / 1000


def evaluate(genomes):
    return [(each, {"ntk_condition": condition(each), "other": condition(each[::-1])}) for each in genomes]


def evolution(plan, **changes):
    space = RegSpace(NetworkSpec(), Budget.of(max_params=2_000_000), RegRules())
    return replace(Evolution(space, evaluate, NTK, plan, seed=0, rescore=evaluate), **changes)


def test_the_papers_three_stages():
    before = random.getstate()
    state = evolution(PAPER).run(SearchState())
    assert random.getstate() == before
    assert len({each.genome for each in state.history}) == len(state.history) == 160
    for generation in range(1, 51):
        born = [each for each in state.history if each.generation == generation]
        pool = [each for each in state.history if each.lived_in(generation - 1)] + born
        removed = {each.genome for each in state.history if each.removed == generation}
        assert len(pool) - len(removed) == 40
        assert {each.parent for each in born} <= {each.genome for each in pool}
        if 15 < generation <= 30:
            assert (len(born), removed) == (1, {pool[0].genome})
        else:
            assert len(born) == 3
            assert removed == set(sorted((each.genome for each in pool), key=condition)[-3:])
    assert standings(state, NTK)[0].genome == min((each.genome for each in state.population), key=condition)
    assert best_so_far(state, NTK).genome == min((each.genome for each in state.history), key=condition)
    assert logbook(state, NTK, PAPER).select("stage")[15:17] == [1, 2]


@pytest.mark.parametrize("pareto", [None, "params"])
@pytest.mark.parametrize("ranking", [NTK, Ranking(("ntk_condition", "other", "params"))])
def test_every_saved_state_leads_to_the_same_end_in_any_order_of_completion(ranking, pareto):
    saved, plan = [], replace(SMALL, pareto=pareto, tournaments=2)
    keep = lambda state: saved.append(copy.deepcopy(state))  # noqa: E731
    end = evolution(plan, ranking=ranking, on_change=keep).run(SearchState())
    for state in saved[::3]:
        asked, known = [], {each.genome for each in state.scored}

        def backwards(genomes, asked=asked):
            asked += genomes
            return evaluate(genomes[::-1])

        assert evolution(plan, ranking=ranking, evaluate=backwards).run(state) == end
        assert not known & set(asked)


def test_the_second_scoring_picks_the_winner_and_stays_out_of_the_history():
    def opposite(genomes):
        return [(each, {"ntk_condition": 1 / condition(each)}) for each in genomes]

    state = evolution(SMALL, rescore=opposite).run(SearchState())
    fittest = sorted((each.genome for each in state.population), key=condition)[:3]
    assert [each.genome for each in standings(state, NTK)[:3]] == fittest[::-1]
    assert all(each.scores["ntk_condition"] == condition(each.genome) for each in state.history)


@pytest.mark.parametrize("pareto", [None, "macs"])
def test_failed_genomes_never_breed_or_win(pareto):
    def failing(genomes):
        return [
            (each, "singular kernel" if condition(each) < 400 else got) for each, got in evaluate(genomes)
        ]

    state = evolution(replace(SMALL, pareto=pareto), evaluate=failing).run(SearchState())
    failed = {each.genome for each in state.history if each.failure == "singular kernel"}
    assert failed and state.generation == 8
    assert not failed & {each.parent for each in state.history}
    assert not failed & {each.genome for each in standings(state, NTK)}


def test_a_first_population_that_all_fails_is_an_error_and_can_be_resumed():
    state = SearchState()
    with pytest.raises(LonasError, match="out of memory"):
        evolution(SMALL, evaluate=lambda genomes: [(each, "out of memory") for each in genomes]).run(state)
    assert evolution(SMALL).run(state) == evolution(SMALL).run(SearchState())


def test_a_space_that_runs_out_ends_the_search_early():
    space = Space201(budget=Budget.of(max_params=80_000))
    state = evolution(Plan(10, 500, (100, 200)), space=space).run(SearchState())
    assert state.exhausted and state.finished
    assert len({each.genome for each in state.history}) == 3**6


def test_the_front_is_what_nothing_dominates():
    state = evolution(replace(SMALL, pareto="params")).run(SearchState())
    points = {each.genome: (each.params, condition(each.genome)) for each in state.history}
    expected = [g for g, (a, b) in points.items() if not any(x < a and y < b for x, y in points.values())]
    assert [each.genome for each in pareto_front(state, NTK, "params")] == sorted(expected, key=points.get)


def test_a_screen_chooses_the_child():
    def oracle(history, seed):
        return lambda genomes: [-condition(each) for each in genomes]

    state = evolution(SMALL, screen=oracle, screened=20).run(SearchState())
    assert len(state.history) == SMALL.scorings
    assert max(condition(each.genome) for each in state.history if each.generation) < 300


def test_one_bad_part_is_costly_in_a_blend():
    parts = [(1, 1), (2, 2), (3, 3), (0, 4), (4, 0)]
    pool = [Candidate(str(pair), 0, 1, 1, scores=dict(zip("ab", pair, strict=True))) for pair in parts]
    merits = Ranking(("a", "b")).merits(pool)
    assert merits["(3, 3)"] > merits["(2, 2)"] > merits["(0, 4)"] == merits["(4, 0)"]


def test_a_guard_marks_down_only_the_worse_half():
    pool = [Candidate(str(n), 0, 1, 1, scores={"ntk_condition": n}) for n in range(1, 7)]
    merits = list(Ranking(("params",), guard="ntk_condition").merits(pool).values())
    assert merits[0] == merits[3] > merits[4] > merits[5]
