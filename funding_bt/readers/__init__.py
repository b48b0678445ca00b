"""Reading users' files and frames, in five steps.

1. `files` finds the tables in a file, with `delimited`, `records` and `containers`.
2. `columns` and `wide` give each column a role by its name, and `table` confirms it by its cells,
   with `symbol_columns`.
3. `cells` and `timestamps` parse the cells, with `marks` for the decimal mark.
4. `split` divides the rows by contract, with `names` for what only a file's name says.
5. `interpret`, `covariates` and `forecasts` make of the rows what the table was given as.

`sources` runs these steps over all the paths and frames of a request.
"""
