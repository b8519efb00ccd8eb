// One assignment step over a span of rows: rows that pass Hamerly's or Yinyang's test keep
// their label, and the others are searched.
// gpukm/backends/numpy/assignment.py is the twin.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "centroid/bounds.h"
#include "centroid/centers.h"
#include "centroid/few_columns.h"
#include "centroid/few_products.h"
#include "centroid/nearest_center.h"
#include "centroid/row_codes.h"
#include "centroid/shortlists.h"
#include "common/base.h"
#include "common/quantize.h"
#include "common/select.h"
#include "common/sums.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class Assignment {
   public:
    // `bounded` means that the bounds were valid before the centres' last update, and that `coded`,
    // if allocated, is filled. Otherwise rows are quantised as they are read. A `mover`, if given,
    // updates the sums for rows that change cluster, while those rows are still in the cache.
    Assignment(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds, bool bounded,
               CodedRows coded, size_t batch_rows, RowMover<Real>* mover)
        : rows_(rows),
          centers_(centers),
          bounds_(bounds),
          bounded_(bounded),
          coded_(coded),
          batch_rows_(batch_rows),
          mover_(mover) {}

    PairCounts run(Span rest) {
        RowCodes codes(rows_, centers_.centering, centers_.screen, coded_,
                       std::min(batch_rows_, rest.end - rest.first));
        NearestCenter<Real> search(rows_, centers_, bounds_, codes.coded(), counts_);
        std::optional<FewColumns<Real>> few_columns;
        if (centers_.screen == kFewColumns) few_columns.emplace(rows_, centers_, bounds_);
        std::optional<FewProducts<Real>> few_products;
        while (rest.first < rest.end) {
            const size_t first = rest.first, count = next_batch(rest);
            if (!bounded_) codes.quantize({first, rest.first});
            note_labels(count);
            if (few_columns) {
                counts_.screened += count * centers_.k;
                if (!few_products && FewProducts<Real>::pays(count, rows_.d))
                    few_products.emplace(rows_, centers_, bounds_);
                const size_t left = few_products ? few_products->run(batch_.data(), count) : count;
                search.run(batch_.data(), few_columns->run(batch_.data(), left), false);
            } else {
                search.run(batch_.data(), count, bounded_);
            }
            move_changed();
        }
        return counts_;
    }

   private:
    // Fills `batch_` with rows that need a search, which it takes off the front of `rest`.
    size_t next_batch(Span& rest) {
        batch_.resize(std::min(batch_rows_, rest.end - rest.first));
        if (!bounded_) {
            std::iota(batch_.begin(), batch_.end(), rest.first);
            rest.first += batch_.size();
            return batch_.size();
        }
        size_t count = 0;
        while (rest.first < rest.end && 8 * count < 7 * batch_.size()) {
            const size_t end = std::min(rest.end, rest.first + batch_.size() - count);
            count += update_bounds(centers_, bounds_, {rest.first, end}, &batch_[count]);
            rest.first = end;
        }
        return count;
    }

    void note_labels(size_t count) {
        if (!mover_) return;
        noted_rows_.assign(batch_.begin(), batch_.begin() + count);
        old_labels_.resize(count), changed_.resize(count);
        for (size_t i = 0; i < noted_rows_.size(); i++)
            old_labels_[i] = bounds_.labels[noted_rows_[i]];
    }

    void move_changed() {
        if (!mover_) return;
        const i32 *labels = bounds_.labels, *old = old_labels_.data();
        const u32* rows = noted_rows_.data();
        moves_.resize(list_where({0, noted_rows_.size()}, changed_.data(),
                                 [=](size_t i) { return labels[rows[i]] != old[i]; }));
        for (size_t i = 0; i < moves_.size(); i++) {
            const size_t changed = changed_[i];
            moves_[i] = {rows[changed], u32(old[changed]), u32(labels[rows[changed]])};
        }
        mover_->run(moves_.data(), moves_.size());
    }

    const Rows& rows_;
    const Centers<Real>& centers_;
    const Bounds bounds_;
    const bool bounded_;
    const CodedRows coded_;
    const size_t batch_rows_;
    RowMover<Real>* const mover_;
    std::vector<u32> batch_, noted_rows_, changed_;
    std::vector<i32> old_labels_;
    std::vector<Move> moves_;
    PairCounts counts_;
};

}  // namespace gpukm::GPUKM_ISA
