"""Plots the entanglement entropy and the spin correlations of a Heisenberg chain's ground state. Needs matplotlib."""

import argparse

import numpy as np
import tenfold
from matplotlib.figure import Figure
from tenfold import physics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", help="the image to write")
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--max-rank", type=int, default=256)
    arguments = parser.parse_args()
    sites = arguments.sites
    result = physics.dmrg(
        physics.heisenberg(sites), arguments.max_rank, device=tenfold.devices()[:2][-1], progress=True
    )
    print(
        f"energy {result.energy:.10f}, variance {result.variance:.1e}, discarded weight {result.discarded_weight:.1e}"
    )

    figure = Figure(figsize=(10, 3.4), layout="constrained")
    figure.suptitle(f"{sites} spins of 1/2: energy {result.energy:.9f}")
    left, right = figure.subplots(1, 2)
    bonds = np.arange(1, sites)
    entropy = result.entropy()
    conformal = np.log(np.sin(np.pi * bonds / sites)) / 6
    left.plot(bonds, entropy, ".", label="DMRG")
    left.plot(bonds, conformal + np.mean(entropy - conformal), label="ln sin(πx/N) / 6 + constant")
    left.set(xlabel="bond x", ylabel="entanglement entropy")
    left.legend()

    middle = sites // 2
    distances = np.arange(1, sites - middle)
    staggered = (-1.0) ** distances * result.correlation("Sz", "Sz", middle, middle + distances)
    right.loglog(distances, staggered, ".", label="DMRG")
    right.loglog(distances, staggered[0] / distances, label="constant / r")
    right.set(xlabel="distance r from the middle", ylabel="(-1)ʳ ⟨Sz Sz⟩")
    right.legend()
    figure.savefig(arguments.picture, dpi=100)


if __name__ == "__main__":
    main()
