// The means as a sweep sees them: the live clusters in a list, with a screen's copy of each.
#pragma once

#include <algorithm>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "common/base.h"
#include "common/centering.h"
#include "common/quantize.h"
#include "hierarchy/cluster_means.h"
#include "hierarchy/screen_narrow.h"

namespace gpukm::GPUKM_ISA {

template <class Real>
class MeanTargets {
   public:
    // Caps slopes and handicaps, so that their product is finite. Lowering either is always safe.
    static constexpr double kMostFactor = 0x1p60;

    const Centering<Real> centering;
    std::vector<u32> clusters;         // [place]: the live ones, among a few that were absorbed
    std::vector<u32> places;           // [cluster]
    std::vector<float> handicaps;      // [place], padded to whole tiles
    std::vector<float> run_handicaps;  // the least in each of the narrow screen's runs
    std::optional<NarrowRows> narrow;  // [place]
    CodedRows coded;                   // [cluster]; empty for narrow rows, and very wide ones

    // `quantize` must follow, for every cluster.
    explicit MeanTargets(const ClusterMeans<Real>& means)
        : centering(means.rounded, true), clusters(means.m), places(means.m), means_(means) {
        if (means.d > NarrowRows::kMostColumns && means.d <= kMostCodedColumns) {
            codes_.reset(new i8[means.m * code_bytes(means.d)]);
            terms_.resize(means.m);
            coded = {codes_.get(), terms_.data()};
        }
        std::iota(clusters.begin(), clusters.end(), 0);
    }

    void quantize(Span span) {
        if (coded.codes) quantize_rows(means_.rounded, span, centering, coded);
    }

    void drop_absorbed() {
        std::erase_if(clusters, [&](u32 cluster) { return means_.sizes[cluster] == 0; });
        absorbed_ = 0;
    }

    // Rebuilds the screen's copies, after the list has changed.
    void lay_out() {
        const size_t count = clusters.size();
        handicaps.resize(round_up(count, kTileRows));
        run_handicaps.assign(count / NarrowRows::kRunRows + 1, kMostFactor);
        if (means_.d <= NarrowRows::kMostColumns) narrow.emplace(count, means_.d);
        for (size_t place = 0; place < count; place++) places[clusters[place]] = place, copy(place);
    }

    // Each pair of these clusters has merged into its first.
    void update(std::span<const u32> pairs) {
        for (size_t i = 0; i < pairs.size(); i += 2) quantize({pairs[i], pairs[i] + 1});
        absorbed_ += pairs.size() / 2;
        if (absorbed_ * kTargetsPerAbsorbed > clusters.size()) return drop_absorbed(), lay_out();
        for (const u32 cluster : pairs) copy(places[cluster]);
    }

   private:
    static constexpr size_t kTargetsPerAbsorbed = 8;

    void copy(size_t place) {
        const size_t cluster = clusters[place];
        float& least = run_handicaps[place / NarrowRows::kRunRows];
        least =
            std::min(least, handicaps[place] = std::min(means_.handicaps[cluster], kMostFactor));
        if (narrow) narrow->put(place, means_.mean(cluster), centering);
    }

    const ClusterMeans<Real>& means_;
    std::unique_ptr<i8[]> codes_;
    std::vector<QuantizedTerms> terms_;
    size_t absorbed_ = 0;  // absorbed clusters that are still in the list
};

}  // namespace gpukm::GPUKM_ISA
