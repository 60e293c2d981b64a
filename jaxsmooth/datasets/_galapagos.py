"""Plant species on the Galápagos islands."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

COLUMNS = (
    "Island",
    "Species",
    "Area",
    "Elevation",
    "Nearest.dist",
    "Santacruz.dist",
    "Adjacent.isl.area",
)
ROWS = (
    ("Baltra", 58, 25.09, 100, 0.6, 0.6, 1.84),
    ("Bartolome", 31, 1.24, 109, 0.6, 26.3, 572.33),
    ("Caldwell", 3, 0.21, 114, 2.8, 58.7, 0.78),
    ("Champion", 25, 0.1, 46, 1.9, 47.4, 0.18),
    ("Coamano", 2, 0.05, 5, 1.9, 1.9, 903.82),
    ("Daphne.Major", 18, 0.34, 120, 8.0, 8.0, 1.84),
    ("Darwin", 10, 2.33, 168, 34.1, 290.2, 2.85),
    ("Eden.Rock", 8, 0.03, 90, 0.4, 0.4, 17.95),
    ("Enderby", 2, 0.18, 112, 2.6, 50.2, 0.1),
    ("Espanola", 97, 58.27, 198, 1.1, 88.3, 0.57),
    ("Fernandina", 93, 634.49, 1494, 4.3, 95.3, 4669.32),
    ("Gardner.a", 58, 0.57, 49, 1.1, 93.1, 58.27),
    ("Gardner.b", 5, 0.78, 227, 4.6, 62.2, 0.21),
    ("Genovesa", 40, 17.35, 76, 47.4, 92.2, 129.49),
    ("Isabela", 347, 4669.32, 1707, 0.7, 28.1, 634.49),
    ("Marchena", 51, 129.49, 343, 29.1, 85.9, 59.56),
    ("Onslow", 2, 0.01, 25, 3.3, 45.9, 0.1),
    ("Pinta", 104, 59.56, 777, 29.1, 119.6, 129.49),
    ("Pinzon", 108, 17.95, 458, 10.7, 10.7, 0.03),
    ("Las.Plazas", 12, 0.23, 25, 0.5, 0.6, 25.09),
    ("Rabida", 70, 4.89, 367, 4.4, 24.4, 572.33),
    ("San.Cristobal", 280, 551.62, 716, 45.2, 66.6, 0.57),
    ("San.Salvador", 237, 572.33, 906, 0.2, 19.8, 4.89),
    ("Santa.Cruz", 444, 903.82, 864, 0.6, 0.0, 0.52),
    ("Santa.Fe", 62, 24.08, 259, 16.5, 16.5, 0.52),
    ("Santa.Maria", 285, 170.92, 640, 2.6, 49.2, 0.1),
    ("Seymour", 44, 1.84, 30, 0.6, 9.6, 25.09),
    ("Tortuga", 16, 1.24, 186, 6.8, 50.9, 17.95),
    ("Wolf", 21, 2.85, 253, 34.1, 254.7, 2.33),
)


def galapagos() -> dict[str, NDArray[Any]]:
    """Plant species counts and geography for 29 islands, as a dict of columns.

    `Area` and `Adjacent.isl.area` are in km², `Elevation` in m and the distances in km. `logarea`
    is the natural logarithm of `Area`.

    The data are from Johnson and Raven (1973), by way of Julian Faraway's `faraway` package. The
    islands, names and elevations follow John Fieberg's `Data4Ecologists` (CC0).
    """
    table = {
        name: np.array(column)
        for name, column in zip(COLUMNS, zip(*ROWS, strict=True), strict=True)
    }
    return table | {"logarea": np.log(table["Area"])}
