"""Five ways to model plant species against island area, compared by AIC."""

import jaxsmooth as js

islands = js.datasets.galapagos()

models = {
    "line": js.lm("Species ~ logarea", islands),
    "quadratic": js.lm("Species ~ poly(logarea, 2)", islands),
    "linear spline": js.lm("Species ~ linear_spline(logarea, knots = c(1, 4.2))", islands),
    "natural spline": js.lm("Species ~ ns(logarea, 3)", islands),
    "GAM": js.gam("Species ~ s(logarea)", islands),
}
print(js.compare(**models), end="\n\n")

print("Is the bend real?", js.anova(models["line"], models["natural spline"]), sep="\n", end="\n\n")

gam = models["GAM"]
print(gam.summary(), end="\n\n")

new = {"logarea": [-2.0, 2.0, 6.0]}
band, slope = gam.interval(new), gam.derivative(new)
print(
    js.Table(**new, fit=band.fit, lower=band.lower, upper=band.upper, slope=slope.fit), end="\n\n"
)

row = gam.influence()["cooks_distance"].argmax()
print(f"Without {islands['Island'][row]}, the most influential island:", gam.drop_rows(row))
