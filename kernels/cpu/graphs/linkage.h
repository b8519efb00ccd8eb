// What merging two clusters costs.
#pragma once

namespace gpukm {

// protocol.Linkage
enum class Linkage { kWard, kAverage, kComplete, kWeighted, kCentroid, kMedian };

constexpr bool compares_means(Linkage linkage) {
    return linkage == Linkage::kWard || linkage == Linkage::kCentroid ||
           linkage == Linkage::kMedian;
}

}  // namespace gpukm
