"""Is there a small-island threshold, below which area makes no difference to richness?"""

import matplotlib.pyplot as plt
import numpy as np

import jaxsmooth as js

islands = js.datasets.galapagos()
m = js.lm("Species ~ seg(logarea, 1, flat='first')", islands)
print(m.summary())
print(js.compare(threshold=m, line=js.lm("Species ~ logarea", islands)))

knot = m.knot_interval()["logarea"]
low, best, high = np.exp([knot.lower[0], knot.fit[0], knot.upper[0]])
print(f"Threshold: {best:.1f} km², with 95% profile limits {low:.1f} to {high:.1f}")

grid = np.linspace(islands["logarea"].min(), islands["logarea"].max(), 300)
band = m.interval({"logarea": grid})
figure, axes = plt.subplots(figsize=(6.5, 4), layout="constrained")
axes.axvspan(low, high, color="0.92", label="95% threshold limits")
axes.fill_between(np.exp(grid), band.lower, band.upper, alpha=0.2, label="95% band")
axes.plot(np.exp(grid), band.fit, label="Threshold model")
axes.plot(islands["Area"], islands["Species"], "o", color="black", markersize=4)
axes.set(xscale="log", xlabel="Island area (km²)", ylabel="Plant species")
axes.legend(frameon=False, loc="upper left")
figure.savefig("threshold.png", dpi=130)
print("Saved threshold.png")
