/* The activations in floating point, with no libm. The including file defines the type vf, which is a float
   or a vector of them, and INLINE, vsplat, vmin, vmax and vstep (1 from 0 up, else 0). */

/* middle + height * tanh(slope * s), as a ratio of polynomials fitted to 1.2e-8. The constants fold. */
INLINE vf scaled_tanh(vf s, float slope, float middle, float height)
{
    const float a = slope * slope, b = a * a, h = height * slope, end = 8.5f / slope;
    vf x = vmin(vsplat(end), vmax(vsplat(-end), s));
    vf z = x * x, zz = z * z;
    vf above = (h * 1.341250833e-1f * a * z + h) +
               zz * ((h * 2.123695748e-5f * a * b * z + h * 3.533154053e-3f * b) +
                     h * 1.425026097e-8f * b * b * zz);
    vf below = (4.674583208e-1f * a * z + 1.0f) +
               zz * ((3.347448751e-4f * a * b * z + 2.601941703e-2f * b) + 8.137244175e-7f * b * b * zz);
    return middle == 0.0f ? x * (above / below) : x * (above / below) + middle;
}

/* e^-s, from s = 0 up. Squares e^-(s / 32) five times, holding it as its distance from 1 so that no digits are lost. */
INLINE vf decay(vf s)
{
    vf u = vmin(vsplat(18.0f), s) * (1.0f / 32);
    vf d = u * (-1.0f + u * (0.5f + u * (-1.0f / 6 + u * (1.0f / 24 + u * (-1.0f / 120 + u * (1.0f / 720))))));
    for (int i = 0; i < 5; i++) d = d * (d + 2.0f);
    return vmax(vsplat(0.0f), d + 1.0f);
}

INLINE vf activate(int activation, vf s)
{
    switch (activation) {
    case NN_SIGMOID: return scaled_tanh(s, 0.5f, 0.5f, 0.5f);
    case NN_TANH: return scaled_tanh(s, 1.0f, 0.0f, 1.0f);
    case NN_SYMMETRIC: return scaled_tanh(s, 0.5f, 0.0f, 1.0f);
    case NN_RELU: return vmax(vsplat(0.0f), s);
    case NN_SATURATION: return vmin(vsplat(1.0f), vmax(vsplat(-1.0f), s));
    case NN_GAUSSIAN: return decay(s * s);
    case NN_STEP: return vstep(s);
    case NN_SIGN: return 2.0f * vstep(s) - 1.0f;
    default: return s;
    }
}
