// For each query of a batch, the `count` smallest entries so far.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "common/base.h"

namespace gpukm {

// An `Entry` has a double `key`, and is ordered first by that. By default it is the greatest.
//
// A short list is kept sorted. A long one is not, and drops its greatest whenever it is twice as
// long as needed. That step and the final sort use a histogram, to avoid mispredicted branches.
template <class Entry>
class TopLists {
   public:
    explicit TopLists(size_t count)
        : count_(count), is_short_(count <= 16), room_(is_short_ ? count : 2 * count) {}

    void reset(size_t lists) {
        lists_.assign(lists, {kNoLimit, 0, count_});
        entries_.assign(lists * room_, {});
        if (!is_short_) sorted_.resize(room_), bins_.resize(room_), starts_.resize(room_ + 1);
    }

    // No entry with a greater key is among the smallest.
    double worst(size_t list) const { return lists_[list].worst; }

    GPUKM_INLINE void insert(size_t number, const Entry& entry) {
        Entry* const entries = &entries_[number * room_];
        List& list = lists_[number];
        if (is_short_) {
            size_t place = count_ - 1;
            if (!(entry < entries[place])) return;
            for (; place && entry < entries[place - 1]; place--)
                entries[place] = entries[place - 1];
            entries[place] = entry;
            list.worst = entries[count_ - 1].key;
        } else {
            entries[list.size++] = entry;
            if (list.size == list.room) drop_greatest(list, entries);
        }
    }

    // The list's `count` smallest, valid until the next call.
    const Entry* sorted(size_t number) {
        const Entry* entries = &entries_[number * room_];
        if (is_short_) return entries;
        const size_t size = std::max(lists_[number].size, count_);
        const u32 last = fill_bins(size, entries);
        for (size_t i = 0; i < size; i++) sorted_[starts_[bins_[i]]++] = entries[i];
        for (u32 bin = 0, start = 0; bin <= last; start = starts_[bin++])
            if (starts_[bin] - start > 8) std::sort(&sorted_[start], &sorted_[0] + starts_[bin]);
        for (size_t i = 1; i < starts_[last]; i++)
            for (size_t place = i; place && sorted_[place] < sorted_[place - 1]; place--)
                std::swap(sorted_[place], sorted_[place - 1]);
        return sorted_.data();
    }

   private:
    struct List {
        double worst;
        size_t size, room;
    };

    // As many bins as entries, from the least key to the greatest. Returns the last bin that has
    // one of the smallest.
    u32 fill_bins(size_t size, const Entry* entries) {
        const auto key = [=](size_t i) { return std::clamp(entries[i].key, -1e300, 1e300); };
        double least = kNoLimit, most = -kNoLimit;
        for (size_t i = 0; i < size; i++)
            least = std::min(least, key(i)), most = std::max(most, key(i));
        const double scale = (size - 1) / std::max(most - least, 1e-290);
        std::fill_n(starts_.begin(), size + 1, 0);
        for (size_t i = 0; i < size; i++) starts_[(bins_[i] = (key(i) - least) * scale) + 1]++;
        u32 last = 0;
        for (size_t bin = 1; bin <= size; bin++)
            last += (starts_[bin] += starts_[bin - 1]) < count_;
        return last;
    }

    void drop_greatest(List& list, Entry* entries) {
        const u32 last = fill_bins(list.size, entries);
        size_t kept = 0;
        for (size_t i = 0; i < list.size; i++) entries[kept] = entries[i], kept += bins_[i] <= last;
        if (kept > count_ + count_ / 2) {  // ties, or a far entry, crowded that bin
            std::nth_element(entries, entries + count_, entries + kept);
            kept = count_;
        }
        list = {-kNoLimit, kept, room_};
        for (size_t i = 0; i < kept; i++) list.worst = std::max(list.worst, entries[i].key);
    }

    const size_t count_;
    const bool is_short_;
    const size_t room_;
    std::vector<List> lists_;
    std::vector<Entry> entries_, sorted_;
    std::vector<u32> bins_, starts_;
};

}  // namespace gpukm
