// Finding clusters' nearest as they merge: by a tree where that is quick, and otherwise by a sweep.
//
// Whether a tree prunes well depends on the data more than on the number of columns. So a query
// walks it for about the time that a sweep would take, and then sweeps with what it has found.
// While walks keep failing, few queries try one.

template <class Real>
class MeanIndex {
   public:
    ClusterMeans<Real> means;

    explicit MeanIndex(ClusterMeans<Real> means) : means(std::move(means)) {}

    // The steps are `means.start`, `center`, `prepare` and `arrange`.
    void center() {
        centering_.emplace(means.rounded, true);
        if (means.d <= NarrowRows::kMostColumns) {
            narrow_.emplace(means.m, means.d);
        } else if (means.d <= kMostCodedColumns) {
            codes_.reset(new i8[means.m * code_bytes(means.d)]);
            terms_.resize(means.m);
            coded_ = {codes_.get(), terms_.data()};
        }
        targets_.clusters.resize(means.m);
        std::iota(targets_.clusters.begin(), targets_.clusters.end(), 0);
        compact();
    }

    // Makes the screen's copies of these means.
    void prepare(Span span) {
        require(centering_.has_value(), "the means are not centred");
        if (coded_.codes) quantize_rows(means.rounded, span, *centering_, coded_);
        for (size_t cluster = span.first; narrow_ && cluster < span.end; cluster++)
            narrow_->put(cluster, means.mean(cluster), *centering_);
    }

    // Builds the tree of the live clusters anew, if they have few columns. Queries are answered
    // fastest in the order of their `positions`.
    void arrange(i32* positions) {
        require(centering_.has_value(), "the means are not centred");
        if (means.d > Tree::kMostColumns) return;
        compact();
        std::ranges::copy(tree_.emplace(means, targets_.clusters).positions, positions);
    }

    void nearest(std::span<const i32> clusters, MeanError error, double* costs, i32* found) const {
        const size_t batch =
            std::clamp<size_t>(kBatchValues / kTileCenters / means.d, 1, 8) * kTileCenters;
        // A sweep costs as much for one query as for a whole centre tile.
        const size_t sharing = std::clamp<size_t>(clusters.size(), 1, kTileCenters);
        const i64 steps =
            kLeastSteps + targets_.clusters.size() * kTileCenters / sharing / kTargetsPerStep;
        std::vector<MeanQuery<Real>> queries;
        std::vector<MeanQuery<Real>*> open;
        queries.reserve(clusters.size());
        size_t failures = 0;
        for (const i32 cluster : clusters) {
            require(centering_ && size_t(cluster) < means.m && means.sizes[cluster] > 0,
                    "a query must be live");
            MeanQuery<Real>& query = queries.emplace_back(means, cluster, error);
            const bool walks = tree_ && (failures < kMostFailures || failures % kRetryEvery == 0);
            if (!walks) tree_ ? tree_->look_around(query) : offer_previous(query);
            failures = walks && tree_->search(query, steps) ? 0 : failures + 1;
            if (failures) open.push_back(&query);
            if (open.size() == batch || (!open.empty() && queries.size() == clusters.size())) {
                MeanSweep<Real> sweep(means, *centering_, open);
                narrow_ ? sweep.run(targets_, *narrow_) : sweep.run(targets_, coded_);
                open.clear();
            }
        }
        for (size_t i = 0; i < queries.size(); i++)
            costs[i] = queries[i].cost, found[i] = queries[i].nearest;
    }

    void merge(Clusters kept, const i32* absorbed) {
        std::vector<u32> changed;
        for (size_t pair = 0; pair < kept.size(); pair++) {
            const u32 one = kept[pair], other = absorbed[pair];
            means.merge(one, other);
            prepare({one, one + 1});
            changed.push_back(one), changed.push_back(other);
        }
        absorbed_ += kept.size();
        if (absorbed_ * kTargetsPerAbsorbed > targets_.clusters.size())
            compact();
        else
            for (const u32 cluster : changed) copy_handicap(place_of(cluster));
        if (tree_) tree_->update(means, std::move(changed));
    }

   private:
    static constexpr size_t kBatchValues = 1 << 19;  // of a sweep's queries, whose codes stay in L2
    static constexpr size_t kLeastSteps = 250, kTargetsPerStep = 32;
    static constexpr size_t kMostFailures = 2, kRetryEvery = 32;
    static constexpr size_t kTargetsPerAbsorbed = 32;

    size_t place_of(u32 cluster) const {
        return std::ranges::lower_bound(targets_.clusters, cluster) - targets_.clusters.begin();
    }

    void copy_handicap(size_t place) {
        const double handicap = means.handicaps[targets_.clusters[place]];
        targets_.handicaps[place] = std::min(handicap, Targets::kMostFactor);
    }

    void compact() {
        std::erase_if(targets_.clusters, [&](u32 cluster) { return means.sizes[cluster] == 0; });
        targets_.handicaps.resize(round_up(targets_.clusters.size(), kTileRows));
        for (size_t place = 0; place < targets_.clusters.size(); place++) copy_handicap(place);
        absorbed_ = 0;
    }

    // Rows often come sorted, and a sweep would then find each target nearer than the last.
    void offer_previous(MeanQuery<Real>& query) const {
        size_t place = place_of(query.cluster);
        while (place && means.sizes[targets_.clusters[place - 1]] == 0) place--;
        if (place) query.offer(targets_.clusters[place - 1]);
    }

    std::optional<Centering<Real>> centering_;
    std::optional<MeanTree<Real>> tree_;
    std::optional<NarrowRows> narrow_;
    std::unique_ptr<i8[]> codes_;
    std::vector<QuantizedTerms> terms_;
    CodedRows coded_;
    Targets targets_;
    size_t absorbed_ = 0;  // among the targets
};
