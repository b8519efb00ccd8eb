// Reference distances from one short row to 16 centres. For such a row, loading and folding the
// lanes would cost more than the terms. So the centres are stored column by column, and each
// operation of the reference sum is done for all of them at once.
#pragma once

#include <algorithm>

#include "common/base.h"

namespace gpukm::GPUKM_ISA {

constexpr size_t kPanelCenters = 16, kMostPanelColumns = 256;

template <class Real>
void lay_out_columns(const Real* centers, size_t count, size_t d, double* panels) {
    for (size_t center = 0; center < count; center++) {
        double* panel = panels + center / kPanelCenters * kPanelCenters * d;
        for (size_t i = 0; i < d; i++)
            panel[i * kPanelCenters + center % kPanelCenters] = centers[center * d + i];
    }
}

// The row itself, or its copy in `room`.
GPUKM_INLINE const double* as_doubles(const double* x, size_t, double*) { return x; }
GPUKM_INLINE const double* as_doubles(const float* x, size_t d, double* room) {
    std::copy_n(x, d, room);
    return room;
}

// `panel` is [column, centre], as `lay_out_columns` writes it.
void panel_distances(const double* x, const double* panel, size_t d, Measure measure, double* out);

}  // namespace gpukm::GPUKM_ISA
