"""Pin jaxsmooth and its peers to one core, and time R. Import this before NumPy or JAX."""

import os
import subprocess
import tempfile
from pathlib import Path

os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import pandas as pd
from timing import ROUNDS, SECONDS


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
