/* The activations in floating point, with no libm. The including file defines the type vf, which is a float
   or a vector of them, and INLINE, vsplat, vmin, vmax and vstep (1 from 0 up, else 0). */

/* middle + height * tanh(slope * s), as a ratio of quartics in s * s that is fitted to 1.2e-8. Each is a product
   of two quadratics, which makes the chain of dependent steps short. The constants fold. */
INLINE vf scaled_tanh(vf s, float slope, float middle, float height)
{
    const float a = 1.0f / (slope * slope), b = a * a, end = 8.5f / slope;
    vf x = vmin(vsplat(end), vmax(vsplat(-end), s)), z = vmin(vsplat(end * end), s * s);
    vf above = ((z + 143.689135f * a) * z + 1320.95328f * b) * ((z + 1346.59638f * a) * z + 53123.8723f * b);
    vf below = ((z + 73.2322607f * a) * z + 174.605793f * b) * ((z + 338.141502f * a) * z + 7038.23887f * b);
    vf rise = (x * (0.017512392f * height * slope)) * (above / below);
    return middle == 0.0f ? rise : rise + middle;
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
