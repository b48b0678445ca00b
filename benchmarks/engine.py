"""Forecasts a second for each model, on simulated markets held in memory."""

from timing import best_seconds

from funding_bt.engine.executor import Threads, usable_cores
from funding_bt.engine.plan import Question, Schedule
from funding_bt.engine.walk import Job, walk_forward
from funding_bt.market.series import Series
from funding_bt.market.simulator import Simulation, simulate
from funding_bt.market.validate import validate
from funding_bt.mechanism.venue import load_venue
from funding_bt.models.registry import DEFAULT_MODELS, MODELS


def simulated(venue: str, contracts: int, days: int) -> list[Series]:
    simulation = Simulation(contracts=contracts, days=days)
    drawn = (simulate(load_venue(venue), symbol, simulation) for symbol in simulation.symbols())
    return [series for contract in drawn for series in validate(contract, [])]


def rate(market: list[Series], name: str, jobs: int) -> float:
    """From validated series to the whole forecast table: fits, means and all quantiles."""
    model = MODELS[name]()
    job = Job({name: model}, Schedule(model.span))
    forecasts = sum(len(job.schedule.origins(series, Question())) for series in market)
    return forecasts / best_seconds(lambda: walk_forward(market, job, Threads(jobs)))


def main() -> None:
    wide, cores = simulated("hyperliquid", contracts=200, days=365), usable_cores()
    print(f"| Million forecasts a second | 1 thread | {cores} threads |\n|---|---:|---:|")
    for name in DEFAULT_MODELS:
        one, many = (rate(wide, name, jobs) / 1e6 for jobs in (1, cores))
        print(f"| `{name}` | {one:.2f} | {many:.2f} |", flush=True)
