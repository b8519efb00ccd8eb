// Many dense columns: a packet is a centre tile of the 8-bit screen, or of the direct one.

template <class Real>
class DenseScreen final : public PacketScreen {
   public:
    DenseScreen(const Rows& targets, const Rows& queries, const Centering<Real>& centering,
                ScreenKind kind, bool manhattan, CodedRows coded)
        : targets_(targets),
          reader_(queries),
          centering_(centering),
          kind_(kind),
          manhattan_(manhattan),
          coded_(coded) {
        most_packets = std::clamp<size_t>(kBatchValues / kPacketLanes / targets.d, 1, 8);
        unit = manhattan ? centering.scale : double{centering.scale} * centering.scale;
    }

    void prepare(std::span<const i32> queries) override {
        const size_t count = queries.size(), d = targets_.d;
        std::vector<i32> order(count);
        std::iota(order.begin(), order.end(), 0);
        values_.resize(count * d);
        for (size_t i = 0; i < count; i++) std::copy_n(reader_[queries[i]], d, &values_[i * d]);
        direct_.reset(), selected_ = -1;
        queries_.emplace(centering_, kind_, manhattan_, order.data(), count, d, most_packets);
        queries_->update(values_.data());
        coarse_.emplace(*queries_, coded_);
        reference_.emplace(targets_, values_.data(), nullptr, manhattan_);
    }

    void screen(const Packet& packet, const u32* targets, size_t count, Hits& hits) override {
        const size_t present = std::min(count, kTileRows);
        size_t left = kMostRechecks + 1;
        if (kind_ == kInt8) {
            coarse_->bound(targets, count, packet.number, tile_);
            left = keep_within(packet, present, hits);
        }
        if (left > kMostRechecks) {
            if (!direct_) direct_.emplace(*queries_, targets_);
            direct_->bound(targets, count, packet.number, tile_);
            left = keep_within(packet, present, hits);
        }
        for (size_t r = 0; left && r < present; r++) {
            for (size_t lane = 0; hits.lanes[r] && lane < kPacketLanes; lane += kLanes<double>)
                store(&hits.lower[r][lane], load_doubles(&tile_.lower[r][lane]) * (1 / unit));
        }
    }

    double distance(const Packet& packet, size_t lane, u32 target) override {
        if (selected_ != target) reference_->select(selected_ = target);
        return reference_->to(packet.number * kPacketLanes + lane);
    }

   private:
    static constexpr size_t kBatchValues = 1 << 19;  // of the packets, whose codes stay in L2
    static constexpr size_t kMostRechecks = 12 * kTileRows;  // more cost more than a direct tile

    GPUKM_INLINE size_t keep_within(const Packet& packet, size_t present, Hits& hits) const {
        size_t left = 0;
        for (size_t r = 0; r < present; r++) {
            Lanes within = 0;
            GPUKM_UNROLL
            for (size_t lane = 0; lane < kPacketLanes; lane += kLanes<float>)
                within |= at_most(load(&tile_.lower[r][lane]), load(packet.screen_limits + lane))
                          << lane;
            left += std::popcount(hits.lanes[r] &= within);
        }
        return left;
    }

    const Rows& targets_;
    RowReader<Real> reader_;
    const Centering<Real>& centering_;
    const ScreenKind kind_;
    const bool manhattan_;
    const CodedRows coded_;
    Buffer<Real> values_;
    std::optional<Centers<Real>> queries_;
    std::optional<Int8Screen<Real>> coarse_;
    std::optional<DirectScreen<Real>> direct_;
    std::optional<Reference<Real>> reference_;
    i64 selected_ = -1;
    Tile tile_;
};
