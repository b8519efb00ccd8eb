// Choosing the screen that some centres were laid out for.
#pragma once

#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/centers.h"
#include "common/quantize.h"
#include "common/screen_direct.h"
#include "common/screen_int8.h"
#include "common/screen_sparse.h"

namespace gpukm::GPUKM_ISA {

// Calls work(screen). Only the 8-bit screen reads `coded`.
template <class Real, class Work>
void with_screen(const Rows& rows, const Centers<Real>& centers, const CodedRows& coded,
                 Work work) {
    if (centers.screen == kInt8) {
        Int8Screen<Real> screen(centers, coded);
        work(screen);
    } else if (centers.screen == kSparse) {
        SparseScreen<Real> screen(centers, rows);
        work(screen);
    } else {
        DirectScreen<Real> screen(centers, rows);
        work(screen);
    }
}

template <class Real, class Screen>
void pair_bounds_by(Screen& screen, size_t n, const Centers<Real>& centers, double* lower,
                    double* upper) {
    Tile tile;
    for (u32 row = 0; row < n; row++) {
        for (size_t slot = 0; slot < centers.k; slot++) {
            if (slot % kTileLanes == 0) screen.bound(&row, 1, slot / kTileLanes, tile);
            const float bound = tile.lower[0][slot % kTileLanes];
            const size_t pair = row * centers.k + centers.center_in[slot];
            lower[pair] = bound / centers.unit();
            upper[pair] = screen.upper(0, slot, bound) / centers.unit();
        }
    }
}

// Every pair's bounds, [row, centre], in the reference distance's units. A fit never stores
// these: they are for the tests that hold the screens to their error bounds.
template <class Real>
void pair_bounds(const Rows& rows, const Centers<Real>& centers, double* lower, double* upper) {
    Buffer<i8> codes(rows.n * code_bytes(rows.d));
    std::vector<QuantizedTerms> terms(rows.n);
    const CodedRows coded{codes.data(), terms.data()};
    if (centers.screen == kInt8) quantize_rows(rows, {0, rows.n}, centers.centering, coded);
    with_screen(rows, centers, coded,
                [&](auto& screen) { pair_bounds_by(screen, rows.n, centers, lower, upper); });
}

}  // namespace gpukm::GPUKM_ISA
