// A priority queue of a graph's links, any of which can be changed or removed.
#pragma once

#include <algorithm>
#include <vector>

#include "common/base.h"
#include "common/threads.h"

namespace gpukm {

class LinkHeap {
   public:
    struct Entry {
        double cost;
        i32 rank;  // breaks ties: the lowest of the given links that this one stands for
        i32 link;

        bool operator<(const Entry& other) const {
            return cost != other.cost ? cost < other.cost : rank < other.rank;
        }
    };

    // The links have no costs until `set_all` is called.
    explicit LinkHeap(size_t count) : entries_(count), places_(count) {
        for (size_t link = 0; link < count; link++) put(link, {0, i32(link), i32(link)});
    }

    bool empty() const { return entries_.empty(); }
    Entry top() const { return entries_[0]; }
    Entry operator[](i32 link) const { return entries_[places_[link]]; }

    template <class CostOf>
    void set_all(const Threads& threads, double nanoseconds, CostOf cost_of) {
        threads.for_each(entries_.size(), nanoseconds, [&](size_t place) {
            entries_[place].cost = cost_of(entries_[place].link);
        });
        for (size_t place = (entries_.size() + kChildren - 2) / kChildren; place--;)
            sift_down(place, entries_[place]);
    }

    void update(Entry entry) { settle(places_[entry.link], entry); }

    void erase(i32 link) {
        const Entry last = entries_.back();
        entries_.pop_back();
        if (last.link != link) settle(places_[link], last);
    }

   private:
    static constexpr size_t kChildren = 4;  // about one cache line

    void put(size_t place, Entry entry) {
        entries_[place] = entry, places_[entry.link] = i32(place);
    }

    // Replaces the entry at `place`.
    void settle(size_t place, Entry entry) {
        if (entries_[place] < entry) return sift_down(place, entry);
        for (size_t parent; place && entry < entries_[parent = (place - 1) / kChildren];
             place = parent)
            put(place, entries_[parent]);
        put(place, entry);
    }

    void sift_down(size_t place, Entry entry) {
        for (size_t first; (first = kChildren * place + 1) < entries_.size();) {
            const size_t end = std::min(first + kChildren, entries_.size());
            const Entry* least = std::min_element(entries_.data() + first, entries_.data() + end);
            if (!(*least < entry)) break;
            put(place, *least);
            place = least - entries_.data();
        }
        put(place, entry);
    }

    std::vector<Entry> entries_;
    std::vector<i32> places_;  // each link's, in entries_
};

}  // namespace gpukm
