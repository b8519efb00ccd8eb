// The 8-bit codes of the rows that a search is working on.
#pragma once

#include <memory>
#include <optional>

#include "common/base.h"
#include "common/centering.h"
#include "common/quantize.h"
#include "common/tile.h"

namespace gpukm::GPUKM_ISA {

// They are in the caller's copy of all the rows if it keeps one, and otherwise in scratch memory
// that holds one batch.
class RowCodes {
   public:
    RowCodes(const Rows& rows, const Centering& centering, Screen screen, const CodedRows& kept,
             size_t batch_rows)
        : coded_(kept) {
        if (screen != kInt8) return;
        quantizer_.emplace(rows, centering);
        if (kept.full.values) return;
        scratch_.reset(new i8[CodedRows::size(centering, batch_rows)]);
        coded_ = {centering, batch_rows, scratch_.get()};
    }

    const CodedRows& coded() const { return coded_; }
    bool is_kept() const { return !scratch_; }

    void quantize(Span batch) {
        if (scratch_) coded_.first = batch.first;
        if (quantizer_) quantizer_->run(batch, coded_);
    }

   private:
    CodedRows coded_;
    std::optional<Quantizer> quantizer_;
    std::unique_ptr<i8[]> scratch_;
};

}  // namespace gpukm::GPUKM_ISA
