// Checks of the arguments that the searches share.
#pragma once

#include "common/base.h"
#include "common/centering.h"
#include "common/panels.h"
#include "common/quantize.h"
#include "common/screen_product.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

inline void check_screen(int screen, const Centering& centering, Measure measure) {
    require(screen >= kInt8 && screen <= kProduct, "there is no such screen");
    require(screen != kProduct || (centering.d <= kMostProductColumns && adds_squares(measure)),
            "the float32 products cannot take these rows");
    require(screen != kInt8 || (centering.d <= kMostCodedColumns && adds_squares(measure)),
            "the 8-bit screen cannot take these rows");
}

inline const Rows& centered_by(const Centering& centering, const OwnedRows& rows) {
    require(rows.d == centering.d && (rows.type == Rows::kFloat64) == centering.is_double,
            "the centring is for other rows");
    return rows;
}

template <class Real>
const Rows& screened_by(const Panels<Real>& panels, const OwnedRows& rows) {
    require(rows.sparse() == (panels.screen == kSparse) && panels.screen != kProduct,
            "the centres are laid out for other rows");
    return centered_by(panels.centering, rows);
}

// The 8-bit copy of the rows in `memory`, or none for None.
inline CodedRows coded_rows(const Centering& centering, const Rows& rows, const Array<i8>& memory) {
    if (!memory.is_valid()) return {};
    return {centering, rows.n, data_of(memory, CodedRows::size(centering, rows.n))};
}

}  // namespace gpukm::GPUKM_ISA
