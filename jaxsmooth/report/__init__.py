"""Results as data that also print well."""
