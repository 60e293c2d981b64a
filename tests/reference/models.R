# R's answers for tests/test_design.py and tests/test_inference.py. From this folder: Rscript models.R
# Needs mgcv, car, Hmisc and jsonlite. Simulated inputs are stored with the answers.
suppressMessages({library(splines); library(mgcv)})
set.seed(1)
draw <- function(n) {
  d <- data.frame(x = runif(n, -1, 3), z = rlnorm(n), v = rnorm(n), w = runif(n, 0.5, 3))
  d$y <- with(d, sin(2 * x) + log(z) + rnorm(n, sd = 0.5))
  d$`body mass` <- runif(n, 10, 20)
  d$zeros <- pmax(d$v, 0)
  d <- signif(d, 5)
  d$f <- sample(c("a", "b", "c"), n, TRUE)
  d$g <- sample(c("hi", "lo"), n, TRUE)
  d$h <- sample(c("p", "q", "r", "s"), n, TRUE)
  d$k <- sample(c(2, 4, 10), n, TRUE)
  d$flag <- d$v > 0.3
  d$y <- d$y + (d$f == "b")
  d
}
data <- draw(120)
new <- draw(5)
new$x <- c(-2, 0.1, 1.7, 2.5, 4)

# jaxsmooth's own bases, from independent parts.
rcs <- function(x, knots = 5) {
  B <- if (length(knots) == 1) Hmisc::rcspline.eval(x, nk = knots, inclx = TRUE)
       else Hmisc::rcspline.eval(x, knots, inclx = TRUE)
  structure(B, dimnames = list(NULL, paste0(deparse(substitute(x)), strrep("'", seq_len(ncol(B)) - 1))))
}
truncated_power <- function(x, knots, degree = 3)
  cbind(outer(x, seq_len(degree), "^"), outer(x, knots, function(x, k) (x > k) * (x - k)^degree))
linear_spline <- function(x, knots) truncated_power(x, knots, 1)
periodic <- function(x, knots, degree = 3, period)
  cSplineDes(period[1] + (x - period[1]) %% diff(period), c(period[1], knots, period[2]), degree + 1)[, -1]

replayed <- c(
  "1", "x", "x + z - 1", "0 + x", "-1 + x + 1", "x * z", "z:x + x", "(x + z + v)^2", "(x + z + v)^3 - x:z",
  "(x + f + g)^2", "x + (z > 1):f + (!flag)", "x + x + I(x^2)", "I((x + 1) / z) + I(-x^2) + I(2^-x) + I(x %% 1) + I(x %/% 2)",
  "log(z) + sqrt(z) + exp(x) + log(z, 2) + log10(z) + abs(x) + sin(2 * pi * x)",
  "pmax(x - 1, 0) + pmin(x, z, 1e-04) + round(x, 1) + I(100000 * x)", "`body mass` * f", "log(`body mass`)",
  "f", "f - 1", "f + g", "0 + f + g", "f * g", "f:g", "0 + f:g", "f / g", "f / x", "g %in% f + f", "(f + g) / x",
  "f * g * h", "f * g * h - f:g", "f:g + f:h", "f:x", "x + f:x", "0 + x + f:x", "0 + x:f + g", "x:z:f + x:z",
  "x:f:g + x:z:f", "0 + x * f", "flag", "0 + flag + f", "flag * x", "I(x > 1) + I(f == 'a') + (z <= 1)",
  "I(x * (x > 0)) + I(x > 0 & !flag | z > 3)", "I(f %in% c('a', 'c')) + ifelse(flag, x, 0)",
  "ifelse(x > 1, 'big', 'small')", "factor(k)", "factor(k) * x", "factor(f, levels = c('c', 'a', 'b'))",
  "factor(k, levels = c(2, 4, 10), labels = c('two', 'four', 'ten'))", "relevel(factor(f), ref = 'b')",
  "ordered(h)", "C(factor(h), contr.sum) * x", "C(factor(h), helmert)", "scale(x) + scale(z, scale = FALSE)",
  "x + offset(log(z))", "poly(x, 1)", "poly(x, 5)", "poly(x, degree = 3, raw = TRUE)", "poly(x, 2) * f",
  "poly(x, 2):poly(z, 3)", "ns(x)", "ns(x, 2)", "ns(x, df = 7)", "ns(x, knots = c(0, 1.5))", "ns(x, knots = 0:2)",
  "0 + ns(x, 5, intercept = TRUE)", "ns(x, 4, Boundary.knots = c(0, 2))", "ns(log(z), 3) * g", "ns(x, 3):f",
  "ns(zeros, 4)", "bs(x)", "bs(x, 7)", "bs(x, knots = seq(0, 2, by = 0.5), degree = 1)", "bs(x, df = 6, degree = 2)",
  "bs(x, knots = c(1, 1), degree = 5)", "0 + bs(x, 6, intercept = TRUE, Boundary.knots = c(-3, 5))", "bs(x, 4) * f",
  "bs(zeros, 7)", "cut(x, c(-Inf, 0, 1.25, Inf))", "cut(x, c(-2, 1, 4), right = FALSE, include.lowest = TRUE)",
  "cut(x, c(-5, 1, 5), labels = c('low', 'high')) * z", "rcs(x, c(0, 0.5, 1, 2))", "linear_spline(x, c(0, 2))",
  "truncated_power(x, c(0, 2), degree = 2)", "truncated_power(x, 1:2, 0)",
  "periodic(x, knots = c(0.3, 0.5, 1, 1.6), period = c(0, 2))",
  "periodic(x, knots = c(0.5, 1, 1.5), degree = 2, period = c(0, 2))")
# R would learn these again from the new rows.
relearned <- c(".", ". - w - `body mass`", "cut(x, 4)", "cut(1000 * z, 3)", "I(x - mean(x)) + I(z / sd(z))",
  "ns(x, knots = quantile(x, c(0.2, 0.7)))", "rcs(x, 3)", "rcs(x)", "rcs(z, 7) * g", "rcs(zeros, 4)",
  "as.numeric(factor(h))")

numbers <- function(x) I(unname(as.vector(x)))
design <- function(rhs, contrasts = "treatment") {
  old <- options(contrasts = c(paste0("contr.", contrasts), "contr.poly")); on.exit(options(old))
  m <- suppressWarnings(lm(as.formula(paste("y ~", rhs)), data))
  X <- model.matrix(m)
  at_new <- if (rhs %in% replayed) suppressWarnings(model.matrix(terms(m), new, xlev = m$xlevels, contrasts.arg = m$contrasts))
  # Three rows in full, and all rows through a random projection.
  list(formula = paste("y ~", rhs), contrasts = contrasts, names = I(colnames(X)), head = unname(X[1:3, , drop = FALSE]),
       projection = numbers(data$v %*% X), new = unname(at_new), coef = numbers(coef(m)))
}
designs <- c(lapply(c(replayed, relearned), design), lapply(c("f * g", "0 + f + h", "ns(x, 3) * f", "flag * x"), design, "sum"))

band <- function(m, interval, ...) unname(predict(m, new, interval = interval, level = 0.9, ...))
linear <- function(formula, weighted = FALSE) {
  m <- if (weighted) lm(as.formula(formula), data, weights = w) else lm(as.formula(formula), data)
  s <- summary(m); a <- suppressMessages(car::Anova(m)); full <- !anyNA(coef(m))
  effects <- suppressWarnings(predict(m, new, type = "terms", se.fit = TRUE))
  list(formula = formula, weights = if (weighted) "w", coef = numbers(coef(m)), se = numbers(sqrt(diag(vcov(m)))),
       sigma = s$sigma, r2 = s$r.squared, adj_r2 = s$adj.r.squared, f = unname(s$fstatistic[1]), aic = AIC(m), bic = BIC(m),
       anova = unname(as.matrix(a)), confint = unname(confint(m)), confidence = band(m, "confidence"),
       prediction = band(m, "prediction", weights = if (weighted) new$w else 1),
       effects = unname(effects$fit[, ]), effects_se = unname(effects$se.fit),
       influence = unname(cbind(hatvalues(m), rstandard(m), rstudent(m), cooks.distance(m))[1:10, ]),
       vif = if (full) numbers(as.matrix(suppressWarnings(suppressMessages(car::vif(m))))[, 1]))
}
linears <- list(linear("y ~ ns(x, 4) + log(z) + f"), linear("y ~ poly(x, 2) * f + g * z", TRUE),
                linear("y ~ 0 + x + z"), linear("y ~ f * g * x"), linear("y ~ x + I(2 * x + 1) + f + z"))

additive <- function(formula, method = "GCV", weighted = FALSE, sp = NULL) {
  m <- gam(as.formula(formula), data = data, weights = if (weighted) w, sp = sp, method = sub("GCV", "GCV.Cp", method),
           control = gam.control(mgcv.tol = 1e-12, newton = list(conv.tol = 1e-11)))
  s <- summary(m); p <- predict(m, new, se.fit = TRUE)
  list(formula = formula, method = method, weights = if (weighted) "w", lam = sp, names = I(names(coef(m))),
       coef = numbers(coef(m)), se = numbers(sqrt(diag(m$Vp))), smooths = unname(s$s.table), score = unname(m$gcv.ubre),
       scale = m$sig2, aic = AIC(m), adj_r2 = s$r.sq, deviance_explained = s$dev.expl, fit = numbers(p$fit),
       fit_se = numbers(p$se.fit), effects = unname(predict(m, new, type = "terms")[, ]), parametric = unname(s$pTerms.table))
}
additives <- list(
  additive("y ~ s(x)"), additive("y ~ f + s(x, bs = 'cr')", weighted = TRUE), additive("y ~ s(x, bs = 'ps', k = 8)"),
  additive("y ~ s(x, bs = 'cc')"), additive("y ~ s(x) + s(w, bs = 'cc')", sp = c(0.1, 50)),
  additive("y ~ f + v + s(x) + s(z, bs = 'cr')"), additive("y ~ s(x, k = 6, fx = TRUE)"),
  additive("y ~ s(x)", sp = 2), additive("y ~ s(x)", sp = 30), additive("y ~ s(v, bs = 'cr')", sp = 3000),
  additive("y ~ 0 + f + s(x)", "REML"), additive("y ~ s(x, k = 6, fx = TRUE)", "REML", TRUE),
  additive("y ~ s(x)", "REML"), additive("y ~ f + s(x, bs = 'cr') + s(z, bs = 'cr')", "REML", TRUE))

nested <- list(
  lm = anova(lm(y ~ x, data), lm(y ~ ns(x, 3), data), lm(y ~ ns(x, 3) * f, data)),
  gam = anova(gam(y ~ x, data = data), gam(y ~ s(x), data = data), gam(y ~ s(x) + f, data = data), test = "F"))

# Ill-conditioned problems. The temperatures are in kelvin.
kelvin <- data.frame(t = 273 + 0:39 * 1.5)
kelvin$y <- signif(log(kelvin$t) + rnorm(40, sd = 0.01), 6)
hard <- lapply(list(longley = lm(Employed ~ ., longley), kelvin = lm(y ~ poly(t, 4, raw = TRUE), kelvin)),
               function(m) unname(coef(summary(m))[, 1:2]))

jsonlite::write_json(
  list(data = data, new = new, designs = designs, linears = linears, additives = additives, kelvin = kelvin, hard = hard,
       nested = lapply(nested, function(a) unname(as.matrix(a)))),
  "models.json", dataframe = "columns", auto_unbox = TRUE, digits = I(12), null = "null", na = "null")
