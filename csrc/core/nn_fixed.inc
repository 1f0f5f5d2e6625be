/* From a unit's sum to its output, in integers. The including file defines the type vi, which is an int32_t or
   a vector of them, and INLINE, visplat, vimin, vimax and vlookup (in a table of 16). */

/* Quartics in t, from 0 to 1, for each half unit of x from 0 to 8. Row 0 has 30 fraction bits, the rest 16. */
static const int32_t TANH[5][16] = {
    {6920, 496194444, 817759679, 971897819, 1035126323, 1059378255, 1068434934, 1071797285, 1073027268,
     1073486855, 1073650534, 1073709101, 1073724608, 1073738504, 1073740603, 1073741375},
    {32751, 25783, 13766, 5921, 2314, 871, 323, 119, 44, 16, 6, 2, 1, 0, 0, 0},
    {142, -6052, -5279, -2676, -1109, -427, -159, -59, -22, -8, -3, -1, 0, 0, 0, 0},
    {-3155, -512, 967, 710, 326, 130, 49, 18, 7, 2, 1, 0, 0, 0, 0, 0},
    {547, 408, -46, -96, -51, -21, -8, -3, -1, 0, 0, 0, 0, 0, 0, 0},
};
static const int32_t GAUSSIAN[5][16] = {
    {1073720758, 836222676, 395025040, 113187902, 19675892, 2074138, 140829, 2629, 61, 1, 0, 0, 0, 0, 0, 0},
    {41, -25485, -24132, -10373, -2398, -314, -24, 0, 0, 0, 0, 0, 0, 0, 0, 0},
    {-16677, -6658, 6192, 6138, 2079, 347, 31, 0, 0, 0, 0, 0, 0, 0, 0, 0},
    {726, 6139, 1585, -1579, -947, -202, -21, 0, 0, 0, 0, 0, 0, 0, 0, 0},
    {1416, -925, -848, 106, 192, 51, 6, 0, 0, 0, 0, 0, 0, 0, 0, 0},
};

/* base + the curve at x, with 30 fraction bits; x has 15. `flip` is -1 where the curve is to be negated.
   Negation is by inverting bits, whose error of one in t cancels that in |x|. */
INLINE vi curve(const int32_t table[5][16], vi x, vi negative, vi flip, int32_t base)
{
    x = vimin(x ^ negative, visplat(((int32_t)8 << 15) - 1));
    vi piece = x >> 14, t = x & 16383, tt = (t * t) >> 14;
    vi high = vlookup(table[2], piece) + ((vlookup(table[3], piece) * t + vlookup(table[4], piece) * tt) >> 14);
    vi rise = vlookup(table[1], piece) * (t ^ flip) + high * (tt ^ flip);
    return ((vlookup(table[0], piece) ^ flip) + base) + rise;
}

/* The fraction bits that an activation wants of its argument. Reading 14 as 15 halves it. */
INLINE int argument_bits(const nn_fixed_layer *layer)
{
    if (layer->activation == NN_SIGMOID || layer->activation == NN_SYMMETRIC) return 14;
    return layer->activation == NN_LINEAR || layer->activation == NN_RELU ? layer->output_bits : 15;
}

/* Each product of a pair of inputs is shifted right by this, so that no sum can reach 2^30. */
INLINE int guard_bits(uint16_t fan_in)
{
    int bits = 1;
    for (uint16_t pairs = (fan_in + 1) / 2; pairs; pairs >>= 1) bits++;
    return bits;
}

/* The shift that takes a sum to its activation's argument. */
INLINE int argument_shift(const nn_fixed_layer *layer, int guard)
{
    return layer->product_bits - guard - argument_bits(layer);
}

/* Where a sum starts: its bias, and the half that makes `argument` round to the nearest. */
INLINE int32_t first_term(int16_t bias, int input_bits, int guard, int shift)
{
    return ((bias * ((int32_t)1 << input_bits)) >> guard) + (shift > 0 ? (int32_t)1 << (shift - 1) : 0);
}

INLINE vi argument(vi sum, int shift)
{
    if (shift >= 0) return sum >> shift;
    int32_t limit = (int32_t)1 << (30 + shift);
    return vimin(visplat(limit), vimax(visplat(-limit), sum)) * ((int32_t)1 << -shift);
}

/* `negative` is s >> 31, which the caller can have sooner. It saturates the result to 16 bits. */
INLINE vi activate_fixed(int activation, vi s, vi negative)
{
    switch (activation) {
    case NN_SIGMOID: return curve(TANH, s, negative, negative, (int32_t)1 << 30) >> 16;
    case NN_TANH:
    case NN_SYMMETRIC: return curve(TANH, s, negative, negative, 16384) >> 15;
    case NN_GAUSSIAN: return curve(GAUSSIAN, s + negative, negative, visplat(0), 16384) >> 15;
    case NN_RELU: return vimax(visplat(0), s);
    case NN_STEP: return ~negative & 32767;
    case NN_SIGN: return negative ^ 32767;
    default: return s; /* linear, and saturation */
    }
}
