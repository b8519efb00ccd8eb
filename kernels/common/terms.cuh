// The error bound of a screen that multiplies. For a centred and scaled row x and centre c, define
//
//   score = bias[c] - reach[x] * slope[c] - 2 * dot(x, c)
//   error = reach[x] * slope[c] + slack[c]
//
// Then docs/cuda.md ("The error bound") proves that, up to norm[x] * norm_error,
//
//   norm[x] + score  <=  scale^2 * reference distance  <=  norm[x] + score + 2 * error.
//
// This also holds for any larger reach, so several rows can share one. operands.cu computes the
// terms. Parameters: Score, their type, and TERMS, the number of values stored per centre.

struct Terms {
    Score* norms;      // [row]: |x|^2, or NaN if the row is so large that scores could overflow
    Score* reaches;    // [row]: an upper bound on |x| that also covers the rounding of x
    Score* row_steps;  // [row]: the quantisation step; for 8 bits only
    Score* centers;    // [centre, TERMS]: bias, slope and, for 8 bits, the quantisation step
    Score* slacks;     // [centre]
    const double* scale;
    Score norm_error;
    Score tolerance;  // for direct differences, which use only this and `scale`
    int copied;       // whether the rows that are multiplied are a scaled copy
};

constexpr Score SPARE_SCORE = sizeof(Score) == 4 ? 0x1p120 : 0x1p1000;  // the score of padding
