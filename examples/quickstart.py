"""Smooth the Galápagos species counts, bootstrap the fit and save a plot with its band."""

import matplotlib.pyplot as plt
import numpy as np

import jaxsmooth as js

islands = js.datasets.galapagos()
x, y = islands["logarea"], islands["Species"]

reps = js.bootstrap(x, y, 2000, basis="tp", k=10, seed=0)
print(reps.original, reps, sep="\n")

areas = np.array([0.1, 10, 1000])
band = reps.interval(np.log(areas))
for area, fit, lower, upper in zip(areas, band.fit, band.lower, band.upper, strict=True):
    print(f"{area:6g} km²: {fit:3.0f} species, 95% interval {lower:.0f} to {upper:.0f}")

grid = np.linspace(x.min(), x.max(), 200)
band = reps.interval(grid)
figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
axes.fill_between(np.exp(grid), band.lower, band.upper, alpha=0.2, label="95% bootstrap band")
axes.plot(np.exp(grid), band.fit, label=f"Smooth, edf {reps.original.edf:.2f}")
axes.plot(np.exp(x), y, "k.", label="Islands")
axes.set(xscale="log", xlabel="Area (km²)", ylabel="Plant species")
axes.legend(frameon=False)
figure.savefig("galapagos.png", dpi=150)
print("Saved galapagos.png")
