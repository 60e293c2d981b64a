"""Models from formulas: fitting them, one result type, and its inference."""
