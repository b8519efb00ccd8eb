// The reducer for each query's `count` nearest targets, in order. Ties go to the lowest index.
#pragma once

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <span>
#include <type_traits>

#include "common/base.h"
#include "common/top_lists.h"

namespace gpukm::GPUKM_ISA {

struct NearestRequest {
    size_t count;
    double* distances;                    // [query, rank]
    i32* indices;                         // [query, rank]
    const i32* order = nullptr;           // [target]: the index to report; or null for itself
    const double* weights = nullptr;      // [query], or null
    std::span<const double> prices = {};  // [target], or empty
    bool merges = false;  // the two outputs hold the nearest of other targets already; not priced
};

// With `kPriced`, targets are ranked by the key weight(query) * distance + price(target).
template <class Base, bool kPriced = false>
class Nearest : public Base {
   public:
    static constexpr bool kHasPenalties = kPriced, kKeepsNearest = true;

    explicit Nearest(const NearestRequest& request)
        : request_(request),
          lists_(request.count),
          least_price_(request.prices.empty() ? 0 : std::ranges::min(request.prices)) {}

    void begin(Span span) {
        first_ = span.first, lists_.reset(span.end - span.first);
        for (size_t query = span.first; request_.merges && query < span.end; query++)
            for (size_t at = query * request_.count; at < (query + 1) * request_.count; at++)
                lists_.insert(query - first_, {request_.distances[at], request_.indices[at], {}});
    }

    // key <= worst, solved for the distance, with room for the roundings on both sides.
    GPUKM_INLINE double limit(size_t query) const {
        const double worst = lists_.worst(query - first_);
        if (!kPriced) return worst;
        if (weight(query) < kLeastWeight) return kNoLimit;
        const double slack = (std::fabs(worst) + std::fabs(least_price_)) * 0x1p-48 + 1e-300;
        return (worst - least_price_ + slack) / weight(query);
    }
    double slope(size_t query) const {
        return weight(query) < kLeastWeight ? 0 : 1 / weight(query);
    }
    double penalty(u32 target) const { return std::min(price(target) - least_price_, DBL_MAX); }

    GPUKM_INLINE void found(size_t query, u32 target, double distance) {
        Entry entry{distance, request_.order ? request_.order[target] : i32(target), {}};
        if constexpr (kPriced)
            entry.key = weight(query) * distance + price(target), entry.distance = distance;
        lists_.insert(query - first_, entry);
    }

    void finish(Span span) {
        for (size_t query = span.first; query < span.end; query++) {
            const Entry* entry = lists_.sorted(query - first_);
            for (size_t at = query * request_.count; at < (query + 1) * request_.count;
                 at++, entry++) {
                if constexpr (kPriced)
                    request_.distances[at] = entry->distance;
                else
                    request_.distances[at] = entry->key;
                request_.indices[at] = entry->index;
            }
        }
    }

   private:
    static constexpr double kLeastWeight = 1e-290;

    struct Nothing {};
    struct Entry {
        double key = kNoLimit;
        i32 index = -1;  // sorts last
        std::conditional_t<kPriced, double, Nothing> distance;

        GPUKM_INLINE bool operator<(const Entry& other) const {
            return key < other.key || (key == other.key && u32(index) < u32(other.index));
        }
    };

    double weight(size_t query) const { return request_.weights ? request_.weights[query] : 1; }
    double price(u32 target) const { return request_.prices.empty() ? 0 : request_.prices[target]; }

    const NearestRequest request_;
    TopLists<Entry> lists_;
    const double least_price_;
    size_t first_ = 0;
};

}  // namespace gpukm::GPUKM_ISA
