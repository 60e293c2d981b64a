# mgcv's and R's fits across terms, families and methods, for tests/test_gams.py.
# From this folder: Rscript gams.R
suppressMessages({library(mgcv); library(MASS)})
set.seed(4)
n <- 240
sim <- data.frame(a = runif(n), b = runif(n), c = runif(n), z = rnorm(n), w = rexp(n) + 0.2, time = 1 + rpois(n, 3),
                  f = factor(sample(c("p", "q", "r"), n, TRUE)), g = factor(sample(letters[1:12], n, TRUE)),
                  month = sample(12, n, TRUE), trials = sample(3:12, n, TRUE))
sim[1:5] <- round(sim[1:5], 3)
sim <- within(sim, {
  eta <- sin(pi * a) + 0.6 * sin(8 * b) - 0.5
  y <- eta + 0.4 * z * a + 0.3 * rnorm(12)[g] + 0.5 * (f == "q") * cos(5 * a) + 0.3 * cos(pi * month / 6) + 0.4 * rnorm(n)
  count <- rpois(n, time * exp(eta + 0.3 * rnorm(12)[g]))
  clumped <- rnbinom(n, mu = exp(eta + 1.5), size = 2)
  yes <- rbinom(n, 1, plogis(2 * eta))
  hits <- rbinom(n, trials, plogis(eta))
  size <- rgamma(n, 5, 5 / exp(eta / 2))
  rain <- rTweedie(exp(eta), 1.4, 1.2)
  share <- rbeta(n, 12 * plogis(eta), 12 * plogis(-eta))
  heavy <- eta + 0.3 * rt(n, 4)
  rm(eta)
})
sim[] <- lapply(sim, function(x) if (is.numeric(x)) signif(x, 4) else x)
air <- na.omit(airquality)

two <- "s(a) + s(b)"
case <- function(response, right = two, family = "gaussian", link = NULL, method = "GCV.Cp", data = "sim", kind = "gam", ...)
  list(formula = paste(response, "~", right), family = family, link = link, method = method, data = data, kind = kind, options = list(...))
cases <- list(
  case("y"), case("y", method = "REML"), case("y", method = "ML"), case("y", gamma = 1.4),
  case("y", method = "REML", gamma = 1.4, weights = "w"), case("y", method = "ML", gamma = 2, weights = "w"),
  case("y", sp = c(0.5, -1)), case("y", "s(b)", method = "ML"),
  case("y", "s(a) + s(b) + s(c)", method = "REML", select = TRUE),
  case("y", "s(a, bs = 'ts') + s(c, bs = 'cs')", method = "REML"),
  case("y", "te(a, b)"), case("y", "te(a, b)", method = "ML"), case("y", "s(a, b) + z", method = "REML"),
  case("y", "ti(a) + ti(b) + ti(a, b)", method = "REML"),
  case("y", "f + s(a, by = f) + s(b)", method = "REML"), case("y", "s(a, by = z) + s(b)"),
  case("y", "s(b) + s(g, bs = 're')", method = "REML"), case("y", "s(b) + s(g, bs = 're')", method = "ML"),
  case("y", "s(b) + s(g, bs = 're')"), case("y", "s(a, f, bs = 'fs', k = 5) + s(b)", method = "REML"),
  case("y", "s(a, pc = 0.5) + s(b)"), case("y", "s(month, bs = 'cc', k = 8) + s(b)", knots = list(month = c(0.5, 12.5))),
  case("log(Ozone)", "s(Wind) + s(Temp) + s(Solar.R)", data = "air"),
  case("depth", "te(long, lat)", method = "REML", data = "quakes"),
  case("count", paste(two, "+ offset(log(time))"), "poisson"), case("count", family = "poisson", gamma = 1.4, weights = "w"),
  case("count", family = "poisson", method = "REML"), case("count", family = "poisson", method = "REML", gamma = 1.4),
  case("count", family = "poisson", method = "ML"), case("count", family = "poisson", method = "fREML"),
  case("count", family = "poisson", link = "sqrt", method = "REML", sp = c(-1, 0.1)),
  case("count", "te(a, b) + s(g, bs = 're')", "poisson", method = "REML"),
  case("count", family = "quasipoisson"), case("count", family = "quasipoisson", method = "REML"),
  case("yes", family = "binomial"), case("yes", family = "binomial", method = "REML"),
  case("cbind(hits, trials - hits)", family = "binomial"), case("hits / trials", family = "binomial", method = "REML", weights = "trials"),
  case("yes", family = "binomial", link = "probit", method = "REML"), case("cbind(hits, trials - hits)", family = "binomial", link = "cloglog"),
  case("size", family = "Gamma"), case("size", family = "Gamma", link = "log", method = "REML"),
  case("size", family = "Gamma", link = "log", method = "fREML"),
  case("Ozone", "s(Wind) + s(Temp)", "Gamma", link = "log", data = "air"),
  case("size", family = "inverse.gaussian", link = "log", method = "ML"), case("size", link = "log"),
  case("clumped", family = "nb"), case("stations", "s(mag) + s(depth)", "nb", method = "ML", data = "quakes"),
  case("rain", family = "tw"), case("share", family = "betar"), case("heavy", family = "scat"),
  case("count", "f + a + offset(log(time))", "poisson", kind = "glm", weights = "w"),
  case("cbind(hits, trials - hits)", "f + a", "binomial", kind = "glm", weights = "time"),
  case("size", "f * a", "Gamma", kind = "glm"), case("size", "f + a", "inverse.gaussian", kind = "glm"),
  case("count", "f + a", "quasipoisson", link = "identity", kind = "glm"), case("clumped", "f + a", "nb", kind = "glm"))

figures <- function(x) {
  d <- get(x$data)
  tight <- glm.control(1e-13, 200)
  args <- c(list(as.formula(x$formula), data = d, family = do.call(x$family, c(list(), link = x$link))), x$options)
  if (!is.null(args$weights)) args$weights <- d[[args$weights]]
  m <- if (x$kind == "gam") do.call(if (x$method == "fREML") bam else gam, c(args, method = x$method))
       else if (x$family == "nb") glm.nb(args[[1]], d, control = tight) else do.call(glm, c(args, list(control = tight)))
  s <- summary(m)
  rows <- round(seq(1, nrow(d), length = 25))
  link <- predict(m, se.fit = TRUE)
  r <- list(rows = rows - 1, fitted = fitted(m)[rows], se = link$se.fit[rows], deviance = deviance(m), aic = AIC(m),
            null_deviance = m$null.deviance, scale = s$dispersion, residuals = residuals(m, "deviance")[rows[1:5]])
  r <- c(r, if (x$kind == "gam") list(
    edf = s$edf, lam = if (is.null(m$full.sp)) m$sp else m$full.sp, score = m$gcv.ubre, p = s$s.pv, adj_r2 = s$r.sq,
    theta = if (!is.null(m$family$getTheta)) m$family$getTheta(TRUE), concurvity = concurvity(m)[, -1],
    corrected_se = if (!is.null(m$Vc)) predict(m, se.fit = TRUE, unconditional = TRUE)$se.fit[rows[1:5]])
  else list(coef = coef(m), p = coef(s)[, 4], theta = m$theta, cooks = cooks.distance(m)[rows], studentized = rstudent(m)[rows],
            anova_p = car::Anova(m, test.statistic = if (s$dispersion == 1) "LR" else "F")[1:2, ][[if (s$dispersion == 1) 3 else 4]]))
  c(Filter(length, x), list(r = lapply(Filter(length, r), function(v) unname(c(v)))))
}
jsonlite::write_json(list(sim = as.list(sim), cases = lapply(cases, figures)), "gams.json", auto_unbox = TRUE, digits = I(8))
