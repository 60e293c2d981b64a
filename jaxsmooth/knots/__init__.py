"""Free knots: their profiled sum of squares, its global minimum, and the fits that use it."""
