"""Text and a table become terms, a design matrix and penalties. Nothing in the text is executed."""
