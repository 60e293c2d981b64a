"""Seven models of how many plant species an island of a given area holds, ranked by AIC.

The counts, their logarithm and their square root are all judged on the scale of the counts.
"""

import jaxsmooth as js

islands = js.datasets.galapagos()
models = {
    "normal, area": js.lm("Species ~ Area", islands),
    "normal, log area": js.lm("Species ~ log(Area)", islands),
    "lognormal": js.lm("log(Species) ~ log(Area)", islands),
    "square root": js.lm("sqrt(Species) ~ log(Area)", islands),
    "Poisson": js.glm("Species ~ log(Area)", islands, family="poisson"),
    "NB-2": js.glm("Species ~ log(Area)", islands, family="nb"),
    "NB-1": js.glm("Species ~ log(Area)", islands, family="nb1"),
}
print(js.compare(**models), models["NB-2"].summary(), sep="\n\n")
