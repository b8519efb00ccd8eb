// The reference sum as a tree, so that its partial sums stay in registers.

#include "common/base.h"
#include "common/panel_distances.h"
#include "common/reference.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kPanelVectors = kPanelCenters / kLanes<double>;

struct PanelSums {
    Doubles parts[kPanelVectors];
};

// Column i's terms for the panel's vector v. GCC would leave a lambda as a call in `folded`.
template <Term kTerm>
GPUKM_INLINE Doubles term_at(const double* x, const double* panel, size_t i, size_t v) {
    return term_of<kTerm>(x[i] - load(panel + i * kPanelCenters + v * kLanes<double>));
}

// What the reference sum has in lane `first`, once its lanes are folded down to kLeft.
template <Term kTerm, size_t kLeft>
GPUKM_INLINE PanelSums folded(const double* x, const double* panel, size_t d, size_t first) {
    PanelSums sums;
    if constexpr (kLeft == kReferenceLanes) {
        // No term is negative, so adding the first to zero would change no bit.
        GPUKM_UNROLL
        for (size_t v = 0; v < kPanelVectors; v++)
            sums.parts[v] = term_at<kTerm>(x, panel, first, v);
        for (size_t i = first + kReferenceLanes; i < d; i += kReferenceLanes) {
            GPUKM_UNROLL
            for (size_t v = 0; v < kPanelVectors; v++)
                sums.parts[v] += term_at<kTerm>(x, panel, i, v);
        }
    } else {
        sums = folded<kTerm, 2 * kLeft>(x, panel, d, first);
        if (first + kLeft >= d) return sums;
        const PanelSums upper = folded<kTerm, 2 * kLeft>(x, panel, d, first + kLeft);
        GPUKM_UNROLL
        for (size_t v = 0; v < kPanelVectors; v++) sums.parts[v] += upper.parts[v];
    }
    return sums;
}

GPUKM_INLINE PanelSums largest_terms(const double* x, const double* panel, size_t d) {
    PanelSums largest{};
    for (size_t i = 0; i < d; i++) {
        GPUKM_UNROLL
        for (size_t v = 0; v < kPanelVectors; v++)
            largest.parts[v] = maximum(largest.parts[v], term_at<Term::kLargest>(x, panel, i, v));
    }
    return largest;
}

void panel_distances(const double* x, const double* panel, size_t d, Measure measure, double* out) {
    const PanelSums sums = measure == kChebyshev   ? largest_terms(x, panel, d)
                           : measure == kManhattan ? folded<Term::kAbsolute, 1>(x, panel, d, 0)
                                                   : folded<Term::kSquare, 1>(x, panel, d, 0);
    for (size_t v = 0; v < kPanelVectors; v++) store(out + v * kLanes<double>, sums.parts[v]);
}

}  // namespace gpukm::GPUKM_ISA
