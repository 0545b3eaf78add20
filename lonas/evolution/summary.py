"""What a search, finished or not, has to show."""

from statistics import median

from deap import tools

from lonas.evolution.individuals import Individual, as_individuals
from lonas.evolution.plan import Plan
from lonas.evolution.ranking import Ranking
from lonas.evolution.state import Candidate, SearchState


def best_so_far(state: SearchState, ranking: Ranking) -> Candidate | None:
    """The fittest genome ever scored, which ageing may since have removed."""
    scored = state.scored
    hall = tools.HallOfFame(1)
    hall.update(as_individuals(scored, ranking.merits(scored)))
    return hall[0].candidate if hall else None


def final_merits(state: SearchState, ranking: Ranking) -> dict[str, float]:
    """Everything's merit, where a finished search's finalists count with their new scores."""
    fresh = {finalist.genome: finalist for finalist in state.finalists if state.finished}
    return ranking.merits([fresh.get(each.genome, each) for each in state.scored])


def standings(state: SearchState, ranking: Ranking) -> list[Candidate]:
    """The population, best first. In a finished search the finalists lead, by their new scores."""
    scored = state.scored
    alive = [candidate for candidate in scored if candidate.removed is None]
    order = _best_first(alive, ranking.merits(scored))
    fresh = {finalist.genome: finalist for finalist in state.finalists if state.finished}
    leaders = _best_first(list(fresh.values()), final_merits(state, ranking))
    rest = [candidate for candidate in order if candidate.genome not in fresh]
    failed_again = [each for each in order if each.genome in fresh and fresh[each.genome].failure]
    return leaders + rest + failed_again


def _best_first(candidates: list[Candidate], merits: dict[str, float]) -> list[Candidate]:
    return [each.candidate for each in tools.selBest(as_individuals(candidates, merits), len(candidates))]


def pareto_front(state: SearchState, ranking: Ranking, cost: str) -> list[Candidate]:
    """The scored genomes that no other beats in both fitness and cost, cheapest first."""
    scored = state.scored
    front = tools.ParetoFront()
    front.update(as_individuals(scored, ranking.merits(scored), cost))
    return sorted((each.candidate for each in front), key=lambda candidate: candidate.costs[cost])


def logbook(state: SearchState, ranking: Ranking, plan: Plan) -> tools.Logbook:
    """The population's best and median merit after each round, by today's ranks."""

    def merit(individual: Individual) -> float:
        return individual.fitness.values[0]

    statistics = tools.Statistics(merit)
    statistics.register("best", max)
    statistics.register("median", median)
    births: dict[int, list[Individual]] = {}
    for individual in as_individuals(state.history, ranking.merits(state.scored)):
        births.setdefault(individual.candidate.generation, []).append(individual)
    book = tools.Logbook()
    alive: list[Individual] = []
    for generation in range(state.generation + 1):
        alive = [each for each in alive + births.get(generation, []) if each.candidate.lived_in(generation)]
        book.record(generation=generation, stage=plan.stage(generation), **statistics.compile(alive))
    return book
