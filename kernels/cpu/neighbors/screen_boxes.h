// The screen for few columns. Each lane adds its terms in the reference order, so it computes the
// reference distance itself. Rounding is monotonic, so distances to a box are strict bounds too.
#pragma once

#include <span>

#include "common/base.h"
#include "common/reference.h"
#include "common/screens.h"
#include "common/simd.h"
#include "common/tile.h"
#include "neighbors/query_block.h"
#include "neighbors/tree.h"

namespace gpukm::GPUKM_ISA {

class BoxScreen : public Screens, public QueryPanels {
   public:
    // Both may skip the lanes that are not in `lanes`.
    virtual void nearest_corner(size_t node, Lanes lanes, double* distances) = 0;
    virtual void farthest_corner(size_t node, Lanes lanes, double* distances) = 0;
};

template <size_t kWidth, Term kTerm>
class BoxScreenOf final : public BoxScreen {
   public:
    // Without `others`, a query is a position of the tree.
    BoxScreenOf(const Tree& tree, const Rows* others) : tree_(tree), others_(others) {
        is_exact = true;
    }

    Screens& prepare(std::span<const i32> queries) override {
        for (size_t lane = 0; lane < queries.size(); lane++) {
            double other[kWidth] = {};
            if (others_) read_point<kWidth>(*others_, queries[lane], other);
            const double* x = others_ ? other : tree_.point(queries[lane]);
            for (size_t column = 0; column < kWidth; column++) columns_[column][lane] = x[column];
        }
        return *this;
    }

    void bound_precisely(const TilePlace& at, const Lanes* wanted, PreciseTile& tile) override {
        for (size_t r = 0; r < at.height(); r++)
            of_lanes<kPoint>(&tree_.points[at.rows[r] * (kWidth + 1)], wanted[r], tile.lower[r]);
    }

    double distance(u32 target, size_t lane) override {
        double distances[kTileLanes];
        of_lanes<kPoint>(tree_.point(target), Lanes{1} << lane, distances);
        return distances[lane];
    }

    void nearest_corner(size_t node, Lanes lanes, double* distances) override {
        of_lanes<kNearest>(tree_.box(node), lanes, distances);
    }

    void farthest_corner(size_t node, Lanes lanes, double* distances) override {
        of_lanes<kFarthest>(tree_.box(node), lanes, distances);
    }

   private:
    enum Target { kPoint, kNearest, kFarthest };

    template <Target kTarget>
    GPUKM_INLINE void of_lanes(const double* values, Lanes lanes, double* distances) const {
        for (size_t lane = 0; lane < kTileLanes; lane += kLanes<double>) {
            // With very few columns, the branch would cost more than it saves.
            if (kWidth > 4 && !(lanes >> lane & ((1 << kLanes<double>)-1))) {
                store(distances + lane, broadcast(kNoLimit));
                continue;
            }
            Doubles terms[kWidth];
            GPUKM_UNROLL
            for (size_t column = 0; column < kWidth; column++) {
                const Doubles x = load(&columns_[column][lane]);
                Doubles step = values[column] - x;
                if constexpr (kTarget == kNearest)
                    step = maximum(maximum(step, x - values[kWidth + column]), Doubles{});
                if constexpr (kTarget == kFarthest)
                    step = minimum(step, x - values[kWidth + column]);
                terms[column] = term_of<kTerm>(step);
            }
            GPUKM_UNROLL
            for (size_t half = kWidth / 2; half; half /= 2) {
                GPUKM_UNROLL
                for (size_t column = 0; column < half; column++)
                    terms[column] = joined<kTerm>(terms[column], terms[column + half]);
            }
            store(distances + lane, terms[0]);
        }
    }

    const Tree& tree_;
    const Rows* const others_;
    alignas(kCacheLine) double columns_[kWidth][kTileLanes] = {};
};

template <Term kTerm>
BoxScreen* new_box_screen(const Tree& tree, const Rows* others) {
    if (tree.width == 2) return new BoxScreenOf<2, kTerm>(tree, others);
    if (tree.width == 4) return new BoxScreenOf<4, kTerm>(tree, others);
    if (tree.width == 8) return new BoxScreenOf<8, kTerm>(tree, others);
    return new BoxScreenOf<16, kTerm>(tree, others);
}

}  // namespace gpukm::GPUKM_ISA
