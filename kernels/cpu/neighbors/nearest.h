// The spanning tree's questions, whose limits fall as nearer rows are found.

// Each query's row of the result holds its nearest so far: in order if they are few, and otherwise
// as a heap whose top is last.
class Nearest : public Question {
   public:
    Nearest(const Index& index, const QueryList&, size_t count, double* distances, i32* rows)
        : order_(index.order), count_(count), distances_(distances), rows_(rows) {}

    void begin(Span span) {
        std::fill(distances_ + span.first * count_, distances_ + span.end * count_, kNoLimit);
        std::fill(rows_ + span.first * count_, rows_ + span.end * count_, INT32_MAX);
    }

    double limit(size_t query) const { return distances_[(query + 1) * count_ - 1]; }

    GPUKM_INLINE void found(size_t query, u32 target, double distance) {
        const List list{distances_ + query * count_, rows_ + query * count_};
        const Entry entry{distance, order_[target]};
        size_t place = count_ - 1;
        if (!(entry < list[place])) return;
        if (count_ > kMostInOrder) return sift(list, 0, entry);
        for (; place && entry < list[place - 1]; place--) list.put(place, list[place - 1]);
        list.put(place, entry);
    }

    void finish(Span span) {
        std::vector<Entry> sorted(count_ > kMostInOrder ? count_ : 0);
        for (size_t query = span.first; query < span.end && !sorted.empty(); query++) {
            const List list{distances_ + query * count_, rows_ + query * count_};
            for (size_t place = 0; place < count_; place++) sorted[place] = list[place];
            std::sort(sorted.begin(), sorted.end());
            for (size_t place = 0; place < count_; place++) list.put(place, sorted[place]);
        }
    }

   private:
    static constexpr size_t kMostInOrder = 64;
    using Entry = std::pair<double, i32>;

    struct List {
        double* distances;
        i32* rows;

        Entry operator[](size_t place) const { return {distances[place], rows[place]}; }
        void put(size_t place, Entry entry) const {
            distances[place] = entry.first, rows[place] = entry.second;
        }
    };

    // The heap's nodes count from the list's end.
    void sift(List list, size_t node, Entry entry) const {
        const size_t last = count_ - 1;
        for (size_t child; (child = 2 * node + 1) <= last; node = child) {
            child += child < last && list[last - child] < list[last - child - 1];
            if (!(entry < list[last - child])) break;
            list.put(last - node, list[last - child]);
        }
        list.put(last - node, entry);
    }

    const i32* const order_;
    const size_t count_;
    double* const distances_;
    i32* const rows_;
};

// A query's tag is its component, and its limit that component's lightest edge so far.
class NearestOutside : public Question {
   public:
    NearestOutside(const Index& index, const QueryList& list, const i32* components,
                   const double* floors, double* ceilings, double* weights, i32* targets)
        : order_(index.order),
          positions_(list.numbers),
          components_(components),
          floors_(floors),
          ceilings_(ceilings),
          weights_(weights),
          targets_(targets),
          node_components_(
              index.tree.summary<i32>([&](size_t position) { return components[position]; },
                                      [](i32 a, i32 b) { return a == b ? a : -1; })),
          node_floors_(
              index.tree.summary<double>([&](size_t position) { return floors[position]; },
                                         [](double a, double b) { return std::min(a, b); })) {}

    i32 tag(size_t query) const { return components_[positions_[query]]; }

    double limit(size_t query) const {
        const double ceiling = load_shared(ceilings_[tag(query)]);
        return floors_[positions_[query]] <= ceiling ? ceiling : kAnswered;
    }

    GPUKM_INLINE Lanes wants_node(const Packet& packet, size_t node) const {
        return lanes_not_tagged(packet, node_components_[node]) &
               lanes_reaching(packet, node_floors_[node]);
    }

    GPUKM_INLINE Lanes wants_target(const Packet& packet, u32 target) const {
        return lanes_not_tagged(packet, components_[target]) &
               lanes_reaching(packet, floors_[target]);
    }

    bool wants_pair(size_t query, u32 target, double lower) const {
        return edge(query, target, lower) < std::pair(weights_[query], targets_[query]);
    }

    void found(size_t query, u32 target, double distance) {
        if (!wants_pair(query, target, distance)) return;
        const auto [weight, row] = edge(query, target, distance);
        weights_[query] = weight, targets_[query] = row;
        double& ceiling = ceilings_[tag(query)];
        for (double seen = load_shared(ceiling); weight < seen;)
            if (replace_shared(ceiling, seen, weight)) break;
    }

   private:
    std::pair<double, i32> edge(size_t query, u32 target, double distance) const {
        return {std::max({floors_[positions_[query]], floors_[target], distance}), order_[target]};
    }

    const i32 *const order_, *const positions_, *const components_;
    const double* const floors_;
    double *const ceilings_, *const weights_;
    i32* const targets_;
    const std::vector<i32> node_components_;
    const std::vector<double> node_floors_;
};
