# R's answers for tests/test_nls.py: Rscript nonlinear.R
# R starts near each optimum. `poor` is where jaxsmooth starts, and `r_fails` says if R fails from there.
library(MASS)

case <- function(package, name, formula, good, poor) {
  data <- as.data.frame(get(name))
  fit <- function(start) nls(as.formula(formula), data, start, control = list(tol = 2e-7, maxiter = 200))
  m <- fit(good)
  limits <- tryCatch(suppressMessages(confint(nls(as.formula(formula), data, as.list(coef(m))))), error = function(e) NULL)
  list(package = package, data = name, formula = formula, poor = poor, coef = coef(m),
       se = coef(summary(m))[, 2], aic = AIC(m), profile = limits,
       r_fails = inherits(try(fit(poor), silent = TRUE), "try-error"))
}

cases <- list(
  case("datasets", "DNase", "density ~ A + (B - A) / (1 + exp((mid - log(conc)) / scal))",
       list(A = 0, B = 2.3, mid = 1.4, scal = 1), list(A = 1, B = 1, mid = 10, scal = 10)),
  case("datasets", "Puromycin", "rate ~ (Vm + d * (state == 'treated')) * conc / (K + conc)",
       list(Vm = 160, d = 40, K = 0.05), list(Vm = 1, d = 1, K = 100)),
  case("datasets", "Indometh", "conc ~ A * exp(-exp(a) * time) + B * exp(-exp(b) * time)",
       list(A = 2.8, a = 0.9, B = 0.6, b = -1), list(A = 100, a = 3, B = 100, b = -4)),
  case("datasets", "Orange", "circumference ~ Asym * exp(-b * c^age)",
       list(Asym = 220, b = 2.6, c = 0.998), list(Asym = 1, b = 1, c = 0.9)),
  case("MASS", "wtloss", "Weight ~ b0 + b1 * 2^(-Days / th)",
       list(b0 = 90, b1 = 95, th = 120), list(b0 = 1, b1 = 1, th = 1))
)
writeLines(jsonlite::toJSON(cases, digits = NA, auto_unbox = TRUE, null = "null"), "nonlinear.json")
