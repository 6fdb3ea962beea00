"""Each edge's probability, by averaging over graphs, and the edges that those probabilities choose.

The prior is learned from the graph's own degrees and paths, and a pair's two tests are joined as if
the other edges were known. Both fail where many columns can stand in for each other, since any one
graph is then arbitrary. A short first run measures that doubt, and the model gives way to a plain,
sparse one as it grows.
"""

from typing import NamedTuple

import numpy as np

from slice_miqp.core.types import Bools, Floats, Ints
from slice_miqp.methods.auto import kernels
from slice_miqp.methods.auto.kernels import LEAST_SHARED, Odds
from slice_miqp.methods.auto.network import Network
from slice_miqp.methods.auto.prior import EdgePrior, plain_odds
from slice_miqp.runtime.workers import open_journal, raise_if_cancelled, run_tasks

# Drawn from sparse models, tables have a doubt under the first figure; gene tables pass the second.
_DOUBTS = 0.04, 0.10
_SURE_EDGES = 5  # are added to the measure of doubt, so that one pair cannot decide it
# A pair whose chance varies by more than this is a stand-in. It keeps the plain prior, since the
# learned one would favour whichever rival came first.
_CONTESTED = 0.12
_PROBE_SWEEPS = 3, 12  # to leave the start, and to measure
_ROUNDS, _FIRST_ROUNDS = 20, 4  # of fitting the prior and drawing under it; the first are not kept
# From this chance on, the prior sees a pair as an edge in a growing share of the rounds. With a
# fixed bar, an edge would keep confirming the degrees and paths that favour it.
_UNLIKELY = 0.1
_MOST_CHAINS = 4
# Sweeps in all, as a number of pair visits and its limits: always, and further at full doubt.
_WORK, _WORK_IN_DOUBT = (4e4, 40, 1000), (6e6, 40, 1000)
_IN_PLAY = 0.02  # the probability from which a pair's draws are kept
_FEWEST_EDGES, _FEW_PAIRS = 4, 45
_EVEN, _LEAST_CHANCE = 0.45, 0.1  # an edge needs the first less `false_share`, and the second


class Posterior(NamedTuple):
    """The pairs that may be edges: each one's probability, and the graphs that were drawn."""

    network: Network  # whose edges are the chosen ones
    probability: Floats
    in_play: Ints  # the pairs that `graphs` has a column for
    graphs: Bools
    caution: float  # the weight of the plain model


def average_graphs(network: Network, false_share: float) -> Posterior:
    """Keep the most probable pairs while their mean chance of being false is `false_share`.

    A graph in which the tests found nothing stays empty. One with few edges among few pairs has
    little to teach the prior, and also stays as the tests left it.
    """
    problem, count = network.problem, len(network.keys)
    n_chosen = int(np.sum(network.present & ~network.required))
    width = max(problem.tested.p / problem.tested.n, 1)  # more columns offer more stand-ins
    doubt, contested = _doubt(network)
    caution = float(np.interp(doubt * width**0.5, _DOUBTS, (0, 1)))
    sweeps = _sweeps(_WORK, count) + caution * _sweeps(_WORK_IN_DOUBT, count)
    seeds = range(1 + round((_MOST_CHAINS - 1) * caution))
    shared = network, caution, contested, max(round(sweeps / len(seeds) / _ROUNDS), 1)
    identity = ("graphs", problem.tested.root, network.keys, network.present)
    journal = open_journal(identity)
    if len(seeds) == 1 and journal is None:
        chains = {0: _chain(shared, 0)}
    else:
        runs = run_tasks(_chain, shared, seeds, problem.n_jobs, label="Graphs", journal=journal)
        chains = dict(runs)
    probability = np.mean([chains[seed][0] for seed in seeds], axis=0)
    in_play = np.flatnonzero(probability >= _IN_PLAY)
    packed = (np.array(chains[seed][1], np.uint8) for seed in seeds)
    graphs = np.vstack([np.unpackbits(bits, 1, count)[:, in_play] for bits in packed]) > 0
    if n_chosen >= (_FEWEST_EDGES if problem.n_open <= _FEW_PAIRS else 1):
        eligible = (probability > max(_LEAST_CHANCE, _EVEN - false_share)) & ~network.required
        chosen = most_probable(probability, eligible, false_share)
        network.state = network.state_of(chosen | network.required)
    return Posterior(network, probability, in_play, graphs, caution)


def _sweeps(work: tuple[float, int, int], n_pairs: int) -> float:
    return float(np.clip(work[0] / max(n_pairs, 1), *work[1:]))


def _doubt(network: Network) -> tuple[float, Bools]:
    """Return how much chances depend on the other edges, from 0 to 1, and where they do most."""
    lists, odds = network.lists._replace(least_shared=1.0), plain_odds(network)
    state, rng = network.state_of(network.present), np.random.default_rng(0)
    for sweeps in _PROBE_SWEEPS:
        (chance, square), _ = _draw(network, lists, state, odds, rng, sweeps)
    variance = square - chance**2
    return float(variance.sum() / (square.sum() + _SURE_EDGES)), variance > _CONTESTED


def _chain(shared: tuple[Network, float, Bools, int], seed: int) -> tuple[Floats, np.ndarray]:
    """Return each pair's mean chance, and the graphs that were drawn, as bits."""
    network, caution, contested, sweeps = shared
    lists = network.lists._replace(least_shared=LEAST_SHARED + (1 - LEAST_SHARED) * caution)
    likely, rng = network.present, np.random.default_rng(seed + 1)
    state, prior = network.state_of(likely), EdgePrior(network)
    odds = plain = plain_odds(network)
    chances, graphs, rivals = [], [], network.by_slot(contested)
    for _ in range(_ROUNDS):
        if caution < 1:
            odds = prior.fit(network.tests(lists, state), likely)
            odds.prior[:] += caution * (plain.prior - odds.prior)
            odds.densities[:] += caution * (plain.densities - odds.densities)
            odds.prior[rivals], odds.table[rivals] = plain.prior[rivals], 0
        (chance, _), drawn = _draw(network, lists, state, odds, rng, sweeps)
        likely = chance > rng.uniform(_UNLIKELY, 1 - _UNLIKELY, len(chance))
        chances.append(chance)
        graphs.append(np.packbits(drawn, axis=1))
    return np.mean(chances[_FIRST_ROUNDS:], axis=0), np.vstack(graphs[_FIRST_ROUNDS:])


def _draw(
    network: Network,
    lists: kernels.Lists,
    state: kernels.State,
    odds: Odds,
    rng: np.random.Generator,
    sweeps: int,
) -> tuple[Floats, np.ndarray]:
    """Return the means of each pair's chance and of its square, and the graphs."""
    raise_if_cancelled()
    sums, graphs = np.zeros((2, len(state.z))), np.empty((sweeps, len(state.z)), np.int8)
    kernels.walk(lists, state, odds, rng.integers(2**62, size=1), sums, graphs)
    return sums[:, network.slots] / sweeps, graphs[:, network.slots]


def most_probable(probability: Floats, eligible: Bools, false_share: float) -> Bools:
    """Mark the likeliest eligible edges, while their mean chance of being false is in bounds."""
    ranked = np.flatnonzero(eligible)[np.argsort(-probability[eligible], kind="stable")]
    mean_false = (1 - probability.flat[ranked]).cumsum() / np.arange(1, len(ranked) + 1)
    chosen = np.zeros(probability.shape, bool)
    chosen.flat[ranked[mean_false <= false_share]] = True
    return chosen
