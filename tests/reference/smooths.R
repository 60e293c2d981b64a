# mgcv's answers for tests/test_mgcv.py. From this folder: Rscript smooths.R
# Simulated inputs are stored with the answers. Tests load the real data from packages.
suppressMessages(library(mgcv))

answer <- function(x, y, bs, k, weights = rep(1, length(y)), period = NULL, sp = NULL) {
  x <- as.matrix(x)
  colnames(x) <- paste0("x", seq_len(ncol(x)))
  formula <- reformulate(sprintf("s(%s, bs = '%s', k = %d)", colnames(x), bs, k), "y")
  knots <- if (!is.null(period)) list(x1 = period)
  data <- data.frame(x, y = y, w = weights)
  fit <- gam(formula, data = data, weights = w, knots = knots, sp = sp, method = "GCV.Cp",
             control = gam.control(mgcv.tol = 1e-11))
  # New points reach a fifth of the range beyond each end.
  new <- apply(x, 2, function(v) min(v) + diff(range(v)) * seq(-0.2, 1.2, length.out = 15))
  rows <- unique(round(seq(1, length(y), length.out = 100)))
  list(basis = bs, k = k, period = period, lam = sp, sp = if (is.null(sp)) I(unname(fit$sp)),
       edf = sum(fit$edf), score = unname(fit$gcv.ubre), scale = fit$sig2,
       rows = rows - 1, fitted = unname(fitted(fit))[rows],
       new = drop(new), predicted = as.vector(predict(fit, as.data.frame(new))))
}

cases <- list()
for (v in c("lat", "long", "depth", "stations"))
  cases[[paste0("quakes-", v)]] <- c(list(data = "quakes", x = v, y = "mag"),
                                     answer(quakes[[v]], quakes$mag, "tp", 10))
for (bs in c("tp", "cr", "ps"))
  cases[[paste0("mcycle-", bs)]] <- c(list(data = "mcycle", x = "times", y = "accel"),
                                      answer(MASS::mcycle$times, MASS::mcycle$accel, bs, 20))

# The size of other tests' data, so that all share what is compiled.
n <- 200
draw <- function(x, f, sd) list(x = signif(x, 6), y = signif(f(x) + rnorm(length(x), sd = sd), 6))
bumps <- function(x) 0.2 * x^11 * (10 * (1 - x))^6 + 10 * (10 * x)^3 * (1 - x)^10
simulate <- function(n) list(
  bumps = draw(runif(n), bumps, 2),
  skewed = draw(rlnorm(n, 3, 0.8), function(x) sin(2 * log(x)), 0.3),
  tied = draw(round(runif(n, -2, 2), 1) + 0.01 * (seq_len(n) %% 7 == 0), function(x) cos(pi * x), 0.5),
  weighted = c(draw(runif(n), function(x) sin(2 * pi * x), 0.4), list(weights = signif(rexp(n), 3)))
)
set.seed(1)
trap <- simulate(150)$tied
data <- simulate(n)
add <- function(name, set, ...) {
  cases[[name]] <<- c(list(data = set), do.call(answer, c(data[[set]], list(...))))
}
for (set in names(data)) for (bs in c("cr", "ps", "tp", "cc")) add(paste0(set, "-", bs), set, bs = bs, k = 20)
for (bs in c("cr", "ps", "cc")) add(paste0("fixed-", bs), "weighted", bs = bs, k = 20, sp = 3)

# Here mgcv stops at a local minimum.
data$trap <- trap
add("trap-ps", "trap", bs = "ps", k = 12)

data$months <- draw(sample(12, n, TRUE), function(x) cos(pi * x / 6), 0.5)
add("months-cc", "months", bs = "cc", k = 8, period = c(0.5, 12.5))

x <- matrix(signif(runif(4 * n), 6), n)
data$additive <- list(x = x, y = signif(2 * sin(pi * x[, 1]) + exp(2 * x[, 2]) + bumps(x[, 3]) + rnorm(n), 6))
add("additive-cr", "additive", bs = "cr", k = 10)
add("additive-mixed", "additive", bs = c("cc", "ps", "tp", "cr"), k = c(6, 8, 12, 5))

bases <- lapply(c(cr = "cr", ps = "ps", cc = "cc"), function(bs) {
  smooth <- smoothCon(s(x, bs = bs, k = 7), data.frame(x = data$skewed$x))[[1]]
  list(design = smooth$X[1:10, ], penalty = smooth$S[[1]],
       knots = switch(bs, ps = smooth$knots[4:8], unname(smooth$xp)))
})

jsonlite::write_json(list(mgcv = as.character(packageVersion("mgcv")), data = data, cases = cases, bases = bases),
                     "smooths.json", auto_unbox = TRUE, digits = I(10), null = "null")
