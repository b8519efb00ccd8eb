// The search for one cluster's nearest: the best so far, and what that rules out.

// gpukm/backends/mean_bound.py
struct MeanError {
    double share, tiny, shrink;
};

template <class Real>
class MeanQuery {
   public:
    const i32 cluster;
    i32 nearest = INT32_MAX;
    double cost = kNoLimit;
    // A target is of no use if the squared distance between the rounded means is above
    // limit - slope x its handicap.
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

    // Decides by the exact cost, for a live cluster.
    void offer(i32 other) {
        if (other == cluster || other == nearest) return;
        const double offered = means_.cost(cluster, other);
        if (std::pair(offered, other) > std::pair(cost, nearest)) return;
        cost = offered, nearest = other;
        // A cost is never below the squared distance r², and (r + shift)² is what a screen sees.
        // The last term of Ward's limit covers the rounding of a handicap that is nearly a half.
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
