/* The cells of a CSV text. A column is passed on as its cells in a row, each ended by a NUL. */
#ifndef NN_CELLS_H
#define NN_CELLS_H

#include <stddef.h>
#include <stdint.h>

/* Unquote each cell in place and end it with a NUL, as Python's csv module reads it with skipinitialspace. The
   text holds no NUL, and ends with a line end. Cell k then starts at cells[k], and row r with cell rows[r]; both
   have room for length + 1 entries. Returns the number of rows, or -1 if a quotation mark is never closed. */
int32_t nn_split_cells(char *text, int32_t length, char separator, int32_t *cells, int32_t *rows);

/* Copy one cell of each row, or an empty one if the row is too short. Returns the length of the column. */
size_t nn_copy_column(const char *text, const int32_t *cells, const int32_t *rows, int32_t count, int32_t place,
                      char *column);

/* NaN for an empty cell, and infinity for one that is no plain number with that decimal mark. */
void nn_plain_numbers(const char *column, size_t count, char decimal, double *values);

/* Put a line end in place of the time of day in each cell, which is the first numbers with a colon between them.
   Each cell's four `fields` are its hour, minute, second and millisecond: zero where one is left out, and not finite
   where it is no number. Returns the column's new length. */
size_t nn_cut_times(char *column, size_t count, double *fields);

#endif
