// The search for one cluster's nearest: the best so far, and what that rules out.
#pragma once

#include <cmath>
#include <utility>

#include "common/base.h"
#include "common/reference.h"
#include "hierarchy/cluster_means.h"
#include "hierarchy/pair_table.h"

namespace gpukm::GPUKM_ISA {

// The constants of gpukm/backends/mean_bound.py.
struct MeanError {
    double share, tiny, shrink;
};

template <class Real>
class MeanQuery {
   public:
    const i32 cluster;
    i32 nearest = INT32_MAX;
    double cost = kNoLimit;
    // A target cannot win if the squared distance between the rounded means is above limit - slope
    // x (the target's handicap).
    double limit = kNoLimit, slope = 0;

    MeanQuery(const ClusterMeans<Real>& means, i32 cluster, const MeanError& error)
        : cluster(cluster),
          means_(means),
          widen_(1 / error.shrink),
          shift_(error.share * std::sqrt(reference_norm(means.mean(cluster), means.d, false)) +
                 error.tiny) {}

    bool reaches(double squared_distance, double handicap) const {
        return handicap != kAbsorbed && squared_distance <= limit - slope * handicap;
    }

    // Computes the exact cost to a live cluster, and keeps that cluster if it is the best so far.
    void offer(i32 other) {
        if (other == cluster || other == nearest) return;
        const double offered = means_.cost(cluster, other);
        if (std::pair(offered, other) > std::pair(cost, nearest)) return;
        cost = offered, nearest = other;
        // The squared distance r² is at most the cost, and a screen sees at most (r + shift)². The
        // last term of Ward's limit covers the rounding of a handicap that is nearly a half.
        const double most = cost * widen_, blur = shift_ * (2 * std::sqrt(most) + shift_);
        if (means_.linkage == kWard) {
            limit = blur + most * (0.5 + 0.5 / means_.sizes[cluster] + 0x1p-48);
            slope = most;
        } else {
            limit = blur + (most - means_.variances[cluster]);
            slope = 1;
        }
    }

   private:
    const ClusterMeans<Real>& means_;
    const double widen_, shift_;
};

}  // namespace gpukm::GPUKM_ISA
