// Laying out a search's queries for the screens that suit its index.

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/panel_screens.h"
#include "common/panels.h"
#include "common/reference.h"
#include "common/rows.h"
#include "common/screen_sparse.h"
#include "common/screens.h"
#include "common/simd.h"
#include "common/tile.h"
#include "neighbors/index.h"
#include "neighbors/query_block.h"
#include "neighbors/screen_boxes.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class DenseQueries final : public QueryPanels {
   public:
    DenseQueries(const Index& index, const Rows* others)
        : index_(index), has_others_(others), reader_(others ? *others : index.screened) {
        if (!index.has_boxes())
            most_panels = std::clamp<size_t>(kBatchValues / kTileLanes / index.rows.d, 1, 8);
    }

    Screens& prepare(std::span<const i32> queries) override {
        Panels<Real>& panels =
            panels_.emplace(index_.centering, index_.screen, index_.measure, queries.size());
        std::vector<u32> slots(queries.size());
        std::iota(slots.begin(), slots.end(), 0);
        for (const u32 slot : slots) {
            const size_t row = has_others_ ? queries[slot] : index_.screened_row(queries[slot]);
            std::copy_n(reader_[row], panels.d, panels[slot]);
        }
        panels.encode(slots);
        return screens_.emplace(index_.screened, panels, index_.coded);
    }

   private:
    static constexpr size_t kBatchValues = 1 << 19;  // of the queries, whose codes stay in L2

    const Index& index_;
    const bool has_others_;
    RowReader<Real> reader_;
    std::optional<Panels<Real>> panels_;
    std::optional<PanelScreens<Real>> screens_;
};

// One panel, of only the columns that some query stores. A CSR index keeps its rows' order.
template <class Real>
class SparseQueries final : public QueryPanels, public Screens {
   public:
    SparseQueries(const Index& index, const Rows* others)
        : index_(index),
          queries_(others ? *others : index.rows),
          screen_(index.rows, index.centering, 1, index.measure == kManhattan),
          places_(index.rows.d) {
        is_exact = index.measure == kChebyshev;
    }

    Screens& prepare(std::span<const i32> queries) override {
        for (const size_t column : columns_) places_[column] = 0;
        columns_.clear();
        table_.assign(kTileLanes, 0);
        const std::vector<i32>& dominant = index_.centering.dominant_place;
        width_ = queries.size();
        for (size_t lane = 0; lane < width_; lane++) {
            const SparseRow<Real> x(queries_, rows_[lane] = queries[lane]);
            norms_[lane] = 0;
            for (size_t i = 0; i < x.size; i++) {
                u32& place = places_[x.column(i)];
                if (!place) {
                    columns_.push_back(x.column(i));
                    place = columns_.size();
                    table_.resize(table_.size() + kTileLanes);
                }
                const double value = table_[place * kTileLanes + lane] = x.values[i];
                if (index_.measure == kChebyshev)
                    norms_[lane] = std::max(norms_[lane], std::fabs(value));
                else if (dominant.empty() || dominant[x.column(i)] < 0)
                    norms_[lane] += index_.measure == kManhattan ? std::fabs(value) : value * value;
            }
        }
        return *this;
    }

    void bound_precisely(const TilePlace& at, const Lanes* wanted, PreciseTile& tile) override {
        if (index_.measure == kChebyshev) {
            for (size_t r = 0; r < at.height(); r++)
                if (wanted[r]) chebyshev_distances(at.rows[r], wanted[r], tile.lower[r]);
            return;
        }
        const SparsePanel<Real, double> panel{table_.data(), columns_.size(), kTileLanes,
                                              width_,        places_.data(),  norms_};
        for (size_t r = 0; r < at.height(); r++) screen_.bound(at, r, panel, tile.lower[r]);
    }

    double distance(u32 row, size_t lane) override {
        return merged_distance<Real>({queries_, rows_[lane]}, {index_.rows, row}, index_.measure);
    }

   private:
    // A bound would not do, as most rows tie: each is as far as the query's largest value. A pair
    // is merged only if the row stores that value's column, and all its own differences are
    // smaller.
    void chebyshev_distances(u32 row, Lanes wanted, double* distances) {
        const SparseRow<Real> x(index_.rows, row);
        Lanes known = 0;
        for (size_t lane = 0; lane < width_; lane += kLanes<double>) {
            Doubles largest{}, largest_shared{};
            for (size_t i = 0; i < x.size; i++) {
                const Doubles values =
                    load_doubles(&table_[places_[x.column(i)] * kTileLanes + lane]);
                largest = maximum(largest, absolute(double(x.values[i]) - values));
                largest_shared = maximum(largest_shared, absolute(values));
            }
            const Doubles norms = load(norms_ + lane);
            store(distances + lane, maximum(largest, norms));
            known |= (at_most(norms, largest) |
                      (at_most(norms, largest_shared) ^ first_lanes(kLanes<double>)))
                     << lane;
        }
        for (Lanes left = wanted & ~known; left; left &= left - 1)
            distances[std::countr_zero(left)] = distance(row, std::countr_zero(left));
    }

    const Index& index_;
    const Rows& queries_;
    SparseScreen<Real, double> screen_;
    std::vector<u32> places_;   // [column]: its row of `table_`; row 0 is all zeros
    std::vector<u32> columns_;  // the columns that any query stores
    Buffer<Real> table_;        // [place, lane]
    size_t width_ = 0, rows_[kTileLanes] = {};
    double norms_[kTileLanes] = {};
};

template <class Real>
std::unique_ptr<QueryPanels> new_query_panels(const Index& index, const Rows* others) {
    if (index.screen == kSparse) return std::make_unique<SparseQueries<Real>>(index, others);
    return std::make_unique<DenseQueries<Real>>(index, others);
}

std::unique_ptr<QueryPanels> Index::query_panels(const Rows* others) const {
    if (screen == kFewColumns) return nullptr;
    return (centering.is_double ? new_query_panels<double> : new_query_panels<float>)(*this,
                                                                                      others);
}

std::unique_ptr<BoxScreen> Index::box_screen(const Rows* others) const {
    if (!has_boxes()) return nullptr;
    const auto make = measure == kChebyshev   ? new_box_screen<Term::kLargest>
                      : measure == kManhattan ? new_box_screen<Term::kAbsolute>
                                              : new_box_screen<Term::kSquare>;
    return std::unique_ptr<BoxScreen>(make(tree, others || !is_copied() ? others : &screened));
}

}  // namespace gpukm::GPUKM_ISA
