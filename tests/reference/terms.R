# mgcv's answers for tests/test_terms.py. From this folder: Rscript terms.R
# Needs mgcv and jsonlite. Each model is fitted at fixed smoothing parameters.
suppressMessages(library(mgcv))
set.seed(4)
n <- 150
data <- round(data.frame(a = runif(n), b = 3 * rbeta(n, 2, 3), v = rnorm(n), z = rnorm(n, 1)), 3)
data$month <- sample(12, n, TRUE)
data$f <- factor(sample(c("a", "b", "c"), n, TRUE))
data$g <- factor(sample(c("p", "q", "r", "s"), n, TRUE))
data$y <- round(with(data, sin(5 * a) * b + cos(month / 2) + (g == "q") * z + rnorm(n, sd = 0.4)), 3)
new <- data.frame(
  a = c(-0.3, 0.2, 0.5, 0.9, 1.4), b = c(1, 4, -1, 0.5, 2), v = c(0, 1, -4, 0.5, 2),
  z = c(2, -1, 0.5, 1, 3), month = c(1, 12, 14, 6.5, -2), f = c("a", "c", "b", "a", "c"),
  g = c("s", "p", "unseen", "q", "q")
)

# "cs" and "fs" treat two directions of a null space differently, and rounding decides which two.
# These wrappers turn them into a centred line and the constant, and change nothing else.
wrap <- function(bs, change) {
  name <- paste0("smooth.construct.", bs, ".smooth.spec")
  original <- getFromNamespace(name, "mgcv")
  assignInNamespace(name, function(object, data, knots) change(original(object, data, knots)), "mgcv")
}
wrap("cs", function(object) {
  e <- eigen(object$S[[1]], symmetric = TRUE)
  e$vectors[, object$bs.dim - 0:1] <- qr.Q(qr(cbind(1, object$xp)))
  object$S[[1]] <- e$vectors %*% (e$values * t(e$vectors))
  object
})
wrap("fs", function(object) {
  if (length(object$S) == 3) {
    turn <- diag(ncol(object$Xb))
    last <- ncol(turn) - 1:0
    u <- colMeans(object$Xb[, last])
    turn[last, last] <- cbind(c(-u[2], u[1]), u)
    object$P <- object$P %*% turn
    object$X <- object$X %*% (diag(length(object$flev)) %x% turn)
  }
  object
})

case <- function(right, select = FALSE, knots = NULL) {
  formula <- as.formula(paste("y ~", right))
  setup <- gam(formula, data = data, select = select, knots = knots, fit = FALSE)
  sp <- rep_len(c(0.3, 0.02, 2, 0.1), length(setup$sp))
  m <- gam(formula, data = data, select = select, knots = knots, sp = if (length(sp)) sp, method = "REML")
  # mgcv has no prediction for a new level of "fs".
  rows <- if (grepl("fs", right)) -3 else 1:5
  predicted <- rep(coef(m)[[1]], 5)
  predicted[rows] <- suppressWarnings(predict(m, new[rows, ]))
  list(
    right = right, select = select, knots = knots, sp = I(sp), size = length(coef(m)),
    labels = I(sapply(m$smooth, `[[`, "label")), fitted = fitted(m)[1:4], predicted = predicted,
    edf = sum(m$edf), reml = m$gcv.ubre[[1]]
  )
}
cycle <- list(month = c(0.5, 12.5))
cases <- c(
  lapply(c(
    "s(a) + s(b, bs = 'cr') + s(v, bs = 'ps')", "s(a, b)", "s(a, b, k = 12) + s(v, fx = TRUE, k = 4)",
    "s(a, b, v)", "s(a, b, v, z, k = 25)", "s(a, b, v, m = 2, k = 15)", "s(a, b, m = 3, k = 20)",
    "s(a, m = 1) + s(b, m = 3)", "s(a, bs = 'ts') + s(b, v, bs = 'ts', k = 12)", "s(a, bs = 'cs')",
    "te(a, b)", "te(a)", "te(a, b, v, k = c(3, 4, 3))", "te(a, b, bs = c('ps', 'tp'), k = c(6, 5))",
    "te(a, b, fx = c(TRUE, FALSE), k = 4)", "te(a, b, fx = TRUE, k = 3)",
    "te(a, b, v, d = c(2, 1), k = c(8, 4))", "ti(a, b, v, d = c(2, 1), k = c(8, 4))",
    "ti(a) + ti(b) + ti(a, b)", "s(a) + s(b) + ti(a, b, bs = c('tp', 'ps'))", "ti(a, b, mc = c(0, 1))",
    "f + s(a, by = f)", "f + s(a) + s(a, by = ordered(f), k = 5)", "s(a, by = z)",
    "f + te(a, b, by = f, k = 3)", "te(a, b, by = z)", "ti(a, b, by = z)", "s(a, b, by = z, k = 10)",
    "s(g, bs = 're') + s(g, z, bs = 're')", "s(g, f, bs = 're')", "s(z, bs = 're')",
    "s(g, bs = 're', by = z)", "s(a, g, bs = 'fs')", "s(g, a, bs = 'fs', k = 5, xt = 'cr')",
    "s(a, pc = 0.3)", "s(a, by = z, pc = 0.3, bs = 'cr')", "te(a, b, pc = c(0.5, 1))",
    "s(a, b, pc = c(0.5, 1), k = 10)", "s(a, sp = 0.5) + te(b, v, sp = c(2, 3))"
  ), case),
  lapply(c(
    "s(a) + s(b, bs = 'cr') + s(g, bs = 're')", "te(a, b) + s(v, z, k = 10)", "ti(a) + ti(a, b)",
    "f + s(a, by = f, bs = 'ps') + s(b, by = z)"
  ), case, select = TRUE),
  lapply(c(
    "s(month, bs = 'cc', k = 6)", "te(a, month, bs = c('cr', 'cc'))", "ti(a, month, bs = c('tp', 'cc'))"
  ), case, knots = cycle),
  list(
    case("s(a, bs = 'cr', k = 5) + s(month, bs = 'cc', k = 5)",
         knots = list(a = c(0.1, 0.2, 0.5, 0.6, 1.1), month = c(0, 2, 5, 9, 12))),
    case("s(a, bs = 'ps') + s(b, bs = 'ps', k = 6)",
         knots = list(a = c(-0.05, 1.1), b = c(-3, -2, -1, 0, 0.7, 1.2, 3, 4, 4.5, 6))),
    case("s(a, k = 6) + s(b, k = 5)", knots = list(a = (0:11 / 11)^2, b = c(0, 0.5, 1, 2, 3))),
    case("s(a, b, k = 10)", knots = as.list(data[1:30, c("a", "b")])),
    case("te(a, b, k = 4, bs = c('cr', 'tp'))", knots = list(a = c(0, 0.3, 0.5, 1), b = c(0, 0.4, 1, 2, 3)))
  )
)
answers <- list(data = as.list(data), new = as.list(new), cases = cases)
writeLines(jsonlite::toJSON(answers, digits = I(10), auto_unbox = TRUE, null = "null"), "terms.json")
