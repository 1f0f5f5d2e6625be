#include "nn_cells.h"

#include <math.h>
#include <string.h>

enum { EXACT_POWERS = 23, LARGEST_EXPONENT = 280, FIELDS = 4 };
static const uint64_t ROOM_FOR_A_DIGIT = 1000000000000000000u;
static const double TENS[EXACT_POWERS] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                          1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

int32_t nn_split_cells(char *text, int32_t length, char separator, int32_t *cells, int32_t *rows)
{
    const char *from = text, *end = text + length;
    char *to = text;
    int32_t cell = 0, row = 0;
    for (rows[0] = 0; from < end; *to++ = '\0') {
        cells[cell++] = (int32_t)(to - text);
        while (*from == ' ') from++;
        if (*from == '"') {
            for (from++; from < end && (*from != '"' || *++from == '"');) *to++ = *from++;
            if (from == end) return -1;
        }
        while (*from != separator && *from != '\n') *to++ = *from++;
        if (*from++ == '\n') rows[++row] = cell;
    }
    cells[cell] = (int32_t)(to - text);
    return row;
}

size_t nn_copy_column(const char *text, const int32_t *cells, const int32_t *rows, int32_t count, int32_t place,
                      char *column)
{
    char *to = column;
    for (int32_t r = 0; r < count; r++) {
        const int32_t *cell = place < rows[r + 1] - rows[r] ? cells + rows[r] + place : NULL;
        size_t size = cell ? (size_t)(cell[1] - cell[0]) : 1;
        memcpy(to, cell ? text + *cell : "", size);
        to += size;
    }
    return (size_t)(to - column);
}

static int is_digit(char c) { return c >= '0' && c <= '9'; }

static const char *past_blanks(const char *at)
{
    while (*at == ' ' || *at == '\t') at++;
    return at;
}

/* digits * 10^exponent. strtod would follow the locale, and take five times as long. */
static double scaled(uint64_t digits, int exponent)
{
    int size = exponent < 0 ? -exponent : exponent;
    double high = (double)digits, power = size < EXACT_POWERS ? TENS[size] : pow(10.0, size);
    if (exponent >= 0) return high * power;
    double quotient = high / power;
    if (digits >> 53 == 0) return quotient;
    double low = (double)(int64_t)(digits - (uint64_t)high); /* what the conversion rounded off */
    return quotient + (fma(-quotient, power, high) + low) / power;
}

/* Read a number with no sign, and move `text` past it. Infinity if there is none. */
static double number(const char **text, char decimal)
{
    const char *at = *text;
    uint64_t digits = 0;
    int exponent = 0, in_fraction = 0;
    for (; is_digit(*at) || (*at == decimal && !in_fraction); at++) {
        if (*at == decimal) in_fraction = 1;
        else if (digits < ROOM_FOR_A_DIGIT) digits = 10 * digits + (uint64_t)(*at - '0'), exponent -= in_fraction;
        else exponent += !in_fraction;
    }
    if (at - *text == in_fraction) return INFINITY;
    if ((*at == 'e' || *at == 'E') && is_digit(at[1 + (at[1] == '-' || at[1] == '+')])) {
        int sign = *++at == '-' ? -1 : 1, power = 0;
        for (at += !is_digit(*at); is_digit(*at) && power <= LARGEST_EXPONENT; at++) power = 10 * power + (*at - '0');
        exponent += sign * power;
    }
    *text = at;
    return exponent < -LARGEST_EXPONENT || exponent > LARGEST_EXPONENT ? INFINITY : scaled(digits, exponent);
}

void nn_plain_numbers(const char *column, size_t count, char decimal, double *values)
{
    for (const char *at = column; count--; column = ++at) {
        at = past_blanks(at);
        int negative = *at == '-';
        at += negative || *at == '+';
        double size = number(&at, decimal);
        at = past_blanks(at);
        *values++ = !*column ? NAN : *at || size == INFINITY ? INFINITY : negative ? -size : size;
        while (*at) at++;
    }
}

/* Read the fields of the time at `at`, and give its end. */
static char *read_time(char *at, double *fields)
{
    for (int field = 0;; field++, at++) {
        const char *start = at, *read = at;
        for (; is_digit(*at) || *at == '.' || *at == ','; at++)
            if (*at == ',') *at = '.';
        char after = *at;
        *at = '\0';
        double value = at > start ? number(&read, '.') : field == 1 ? NAN : 0.0;
        *at = after;
        if (field < FIELDS) fields[field] = read == at ? value : NAN;
        if (after != ':' && after != ';') return at;
    }
}

size_t nn_cut_times(char *column, size_t count, double *fields)
{
    char *from = column, *to = column;
    for (; count--; fields += FIELDS) {
        memset(fields, 0, FIELDS * sizeof *fields);
        int digits = 0;
        for (; *from && !(digits && *from == ':'); *to++ = *from++) digits = is_digit(*from) ? digits + 1 : 0;
        if (*from) {
            memmove(from - digits, to - digits, (size_t)digits); /* the copy may have run over them */
            from = read_time(from - digits, fields);
            to -= digits;
            *to++ = '\n';
        }
        while ((*to++ = *from++)) continue;
    }
    return (size_t)(to - column);
}
