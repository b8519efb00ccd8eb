// The screens between some rows and some panels, from the coarsest to the finest, and the one rule
// for stepping from each to the next.
//
//   dense rows       kAxes -> kInt8 -> kDirect -> kPrecise, starting at the first that suits them
//   narrow rows      kProduct -> kDirect -> kPrecise, in a neighbour search
//   CSR rows         kSparse against dense panels, and kPrecise against CSR queries
//   very few columns kPrecise, under a k-d tree
#pragma once

#include <algorithm>

#include "common/base.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

class Screens {
   public:
    Screen coarsest = kPrecise;
    double unit = 1,
           per_unit = 1;    // the factor from reference distances to centred units, and back
    bool is_exact = false;  // kPrecise gives the reference distances themselves

    virtual ~Screens() = default;

    virtual void bound(Screen, const TilePlace&, Tile&) {}

    // kPrecise. It may skip the pairs that are not in `wanted`.
    virtual void bound_precisely(const TilePlace& at, const Lanes* wanted, PreciseTile& tile) = 0;

    // Bounds one pair as `screen` would: kInt8 after kAxes, and kDirect after kInt8.
    virtual Interval refine(Screen, u32, size_t) { return {-kInfinity, kInfinity}; }

    // For the tile's rows that have a lane left by kAxes, as `refine` will soon read them.
    virtual void prefetch_codes(const TilePlace&, const Lanes*) const {}

    // The reference distance.
    virtual double distance(u32 row, size_t slot) = 0;

    static Screen finer(Screen screen) {
        return screen == kAxes ? kInt8 : screen == kInt8 || screen == kProduct ? kDirect : kPrecise;
    }

    // The rule: step to the finer screen if it costs less than rechecking, one by one, the pairs
    // that this one has left in so many rows of a tile.
    bool leaves_too_many(Screen screen, size_t pairs, size_t rows = 1) const {
        return pairs > most_pairs_[screen] * rows;
    }

    // A screen that keeps failing is skipped, and tried again now and then.
    void note(Screen screen, bool failed) {
        failures_[screen] = failed ? failures_[screen] + 1 : 0;
        skips_[screen] = std::min<size_t>(failures_[screen] * failures_[screen] / 4, kMostSkips);
    }
    Screen first_to_try() {
        Screen screen = coarsest;
        for (; skips_[screen]; screen = finer(screen)) skips_[screen]--;
        return screen;
    }

   protected:
    // How many pairs a row may have left. A screen that has no finer one keeps all 32.
    size_t most_pairs_[kScreens] = {32, 32, 32, 32, 32, 32, 32};

   private:
    static constexpr size_t kMostSkips = 7;

    size_t failures_[kScreens] = {}, skips_[kScreens] = {};
};

}  // namespace gpukm::GPUKM_ISA
