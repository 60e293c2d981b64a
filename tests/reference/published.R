# R's figures for the textbook models on data from packages, for tests/test_published.py.
# From this folder, with jaxsmooth and pandas installed for `python`: Rscript published.R
suppressMessages({library(splines); library(mgcv)})
gala <- read.csv(pipe("python -c 'import jaxsmooth, pandas; print(pandas.DataFrame(jaxsmooth.datasets.galapagos()).to_csv())'"))
USsub <- MASS::UScrime[c("y", "M", "So", "Ed", "Po1", "LF")]
mcycle <- MASS::mcycle

calls <- c(
  sprintf("lm(%s, data = gala)", c(
    "log(Species) ~ log(Area)", "sqrt(Species) ~ log(Area)",
    paste("Species ~", c("Area", "log(Area)", "logarea", "logarea + I(logarea^2)", "poly(logarea, 2, raw = TRUE)",
      "poly(logarea, 2)", "logarea + pmax(logarea - 1, 0) + pmax(logarea - 4.2, 0)", "ns(logarea, 3)")))),
  "lm(y ~ ., data = USsub)", sprintf("lm(y ~ %s, data = as.data.frame(scale(USsub)))", c(".", ".^2")),
  "gam(Species ~ s(logarea), data = gala)",
  sprintf("gam(mag ~ s(%s), data = quakes)", c("lat", "long", "depth", "stations")),
  sprintf("gam(accel ~ s(times, bs = '%s', k = 20), data = mcycle, method = '%s')",
          c("tp", "cr"), rep(c("GCV.Cp", "REML"), each = 2)))

figures <- function(call) {
  m <- eval(str2lang(call)); s <- summary(m); smooth <- inherits(m, "gam")
  table <- if (smooth) s$p.table else coef(s)
  shared <- list(terms = rownames(table), coef = table[, 1], se = table[, 2], p = table[, 4], aic = AIC(m),
                 fitted_head = head(fitted(m), 5))
  own <- if (smooth) list(edf = s$edf, ref_df = s$s.table[, 2], smooth_stat = s$s.table[, 3], smooth_p = s$s.pv,
                          adj_r2 = s$r.sq, score = m$gcv.ubre, scale = m$sig2, sp = m$sp)
         else list(sigma = s$sigma, r2 = s$r.squared, adj_r2 = s$adj.r.squared, f = s$fstatistic[1], extract_aic = extractAIC(m))
  list(call = call, r = lapply(c(shared, own), unname))
}
jsonlite::write_json(lapply(calls, figures), "published.json", auto_unbox = TRUE, digits = I(12))
