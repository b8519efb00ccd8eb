// The moves that one cluster's rows could make to another cluster, the cheapest first.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "common/base.h"

namespace gpukm {

struct Move {
    double cost;
    u32 arc;
    u32 version;  // how often the row had moved; the move is void once it has moved again

    // The standard heaps put the greatest first. Ties go to the lowest arc.
    bool operator<(const Move& other) const {
        return (cost > other.cost) | ((cost == other.cost) & (arc > other.arc));
    }
};

// Two binary heaps: the moves of the cluster's first rows, and those of the rows that came later.
// A void move stays until it comes to the top, or until its heap is full.
class Moves {
   public:
    static constexpr Move kNone{kNoLimit, UINT32_MAX, 0};

    explicit Moves(std::span<Move> first = {}) : first_(first) {
        std::make_heap(first.begin(), first.end());
    }

    template <class IsVoid>
    GPUKM_INLINE void add(const Move& move, IsVoid is_void) {
        if (later_.size() == later_.capacity()) {
            if (std::erase_if(later_, is_void)) std::make_heap(later_.begin(), later_.end());
            later_.reserve(2 * later_.size() + 4);
        }
        later_.push_back(move);
        std::push_heap(later_.begin(), later_.end());
    }

    template <class IsVoid>
    GPUKM_INLINE Move cheapest(IsVoid is_void) {
        for (; !first_.empty() && is_void(first_[0]); first_ = first_.first(first_.size() - 1))
            std::pop_heap(first_.begin(), first_.end());
        for (; !later_.empty() && is_void(later_[0]); later_.pop_back())
            std::pop_heap(later_.begin(), later_.end());
        return std::max(first_.empty() ? kNone : first_[0], later_.empty() ? kNone : later_[0]);
    }

   private:
    std::span<Move> first_;
    std::vector<Move> later_;
};

}  // namespace gpukm
