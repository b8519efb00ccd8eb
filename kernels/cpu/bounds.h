// The bounds that let a row keep its label unscreened: Hamerly's with one group, and Yinyang's
// with several. They are distances, not squared, in the frame's units.

struct Bounds {
    i32* labels;
    float* upper;   // [row]: on the distance to its own centre
    float* lower;   // [row, group]: on the distances to the group's other centres
    float reserve;  // a row whose margin may be below this is not skipped, and gets sharp bounds
};

GPUKM_INLINE float lower_distance(float squares) {
    return std::sqrt(std::clamp(squares, 0.0f, kHuge)) * (1 - kOutward);
}

GPUKM_INLINE float upper_distance(float squares) { return std::sqrt(squares) * (1 + kOutward); }

// Widens the rows' bounds by the centres' drift, and lists the rows whose label is now in doubt.
template <class Real>
size_t loosen(const Centers<Real>& centers, const Bounds& bounds, Span span, u32* doubtful) {
    const size_t groups = centers.groups;
    const float *drift = centers.drift.data(), *group_drift = centers.group_drift.data();
    const float reserve = bounds.reserve, first_drift = group_drift[0];
    size_t count = 0;
    for (size_t row = span.first; row < span.end; row++) {
        const float upper = (bounds.upper[row] + drift[bounds.labels[row]]) * (1 + kOutward);
        bounds.upper[row] = upper;
        float* __restrict lower = bounds.lower + row * groups;
        int reached = 0;
        if (groups == 1) {
            *lower = (*lower - first_drift) * (1 - kOutward);
            reached = !(*lower > upper + reserve);
        } else {
            for (size_t group = 0; group < groups; group++) {
                lower[group] = (lower[group] - group_drift[group]) * (1 - kOutward);
                reached |= !(lower[group] > upper + reserve);
            }
        }
        doubtful[count] = row;
        count += reached;
    }
    return count;
}
