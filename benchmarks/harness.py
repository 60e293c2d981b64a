"""Pin jaxsmooth and its peers to one core, and time R. Import this before NumPy or JAX."""

import os
import subprocess
import tempfile
from pathlib import Path

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import pandas as pd
from timing import ROUNDS, SECONDS


def smooth_in_r(columns, basis, k, table="d"):
    """R's call that smooths y over these columns of a table."""
    if basis == "ss":
        return f"with({table}, smooth.spline({columns[0]}, y, all.knots = TRUE))"
    smooths = " + ".join(f"s({name}, bs = '{basis}', k = {k})" for name in columns)
    return f"gam(y ~ {smooths}, data = {table})"


def warm_in_r(expression, data):
    """Seconds for a warm evaluation of R code, which sees the table as `d`."""
    script = f"""
        suppressMessages({{library(mgcv); library(splines)}})
        d <- read.csv("data.csv", stringsAsFactors = TRUE)
        job <- function() {expression}
        run <- function(calls) {{
          start <- Sys.time()
          for (i in seq_len(calls)) job()
          as.numeric(Sys.time() - start, units = "secs") / calls
        }}
        invisible(run(2))
        calls <- max(floor({SECONDS} / run(1)), 1)
        cat(median(replicate({ROUNDS}, run(calls))))
    """
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(data).to_csv(Path(folder, "data.csv"), index=False)
        return float(subprocess.check_output(["Rscript", "-e", script], cwd=folder))
