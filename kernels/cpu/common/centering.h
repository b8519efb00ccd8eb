// What the screens learn from a sample of the rows. Any choice gives the right result; a good one
// keeps the error bounds small.
//
// Screens work on (x - origin) * scale, and report distances in those *centred units*.
#pragma once

#include <algorithm>
#include <optional>
#include <tuple>
#include <vector>

#include "common/axes.h"
#include "common/base.h"
#include "common/simd.h"

namespace gpukm::GPUKM_ISA {

class Centering {
   public:
    const size_t d;
    const bool is_double;
    double scale = 1;          // a power of two
    std::optional<Axes> axes;  // for dense rows, if a screen on them pays

    // Sparse rows have no origin. Instead, their *dominant* columns, which are often stored and far
    // larger than the others, as dates are, get direct differences.
    std::vector<u32> dominant;
    std::vector<i32> dominant_place;  // [column]: its index in `dominant`, or -1

    // Dense `rows` that are not `centred` give only the scale.
    Centering(const Rows& rows, bool centred);

    // Padded with zeros to whole vectors.
    template <class Real>
    const Real* origin() const {
        return std::get<Buffer<Real>>(origins_).data();
    }

    // Whether the 8-bit codes are for `OptionalProduct`. Choose that before any are made.
    bool uses_optional_product() const { return kHasOptionalProduct && uses_optional_product_; }
    void use_optional_product() {
        require(kHasOptionalProduct, "this extension has only one 8-bit product");
        uses_optional_product_ = true;
    }

    // The factor from reference distances to centred units.
    double unit(Measure measure) const { return adds_squares(measure) ? scale * scale : scale; }

   private:
    template <class Real>
    void center(const Rows& rows, bool centred);
    template <class Real>
    void find_dominant(const Rows& rows);

    std::tuple<Buffer<float>, Buffer<double>> origins_;
    bool uses_optional_product_ = false;
};

// Reads a vector of (x - origin) * scale, rounded to float32, with zeros past the last column.
template <class Real>
class CenteredReader {
   public:
    explicit CenteredReader(const Centering& centering)
        : origin_(centering.origin<Real>()), scale_(centering.scale), d_(centering.d) {}

    GPUKM_INLINE Floats operator()(const Real* x, size_t first) const {
        Real centered[kLanes<float>];
        GPUKM_UNROLL
        for (size_t part = 0; part < kLanes<float>; part += kLanes<Real>) {
            const size_t i = std::min(first + part, d_);
            store(centered + part,
                  (load_upto(x + i, d_ - i) - load(origin_ + first + part)) * scale_);
        }
        return load_floats(centered);
    }

   private:
    const Real* const origin_;
    const Real scale_;
    const size_t d_;
};

}  // namespace gpukm::GPUKM_ISA
