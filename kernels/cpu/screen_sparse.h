// The screen for CSR rows: the centre's norm, plus a term for each stored value.
//
// The terms cancel, so the error is a share of the row's and the centre's norms.

template <class Real>
class SparseScreen {
   public:
    static constexpr bool kCoarse = false;

    SparseScreen(const Centers<Real>& centers, const Rows& rows)
        : centers_(centers),
          columns_(centers.columns()),
          rows_(rows),
          reference_error_((5 * centers.d + 256) * kRoundoff<double>) {}

    GPUKM_INLINE void bound(const u32* rows, size_t count, size_t panel, Tile& tile) {
        for (size_t r = 0; r < std::min(count, kTileRows); r++) {
            const SparseRow<Real> x(rows_, rows[r]);
            centers_.manhattan ? bound_row<true>(x, r, panel) : bound_row<false>(x, r, panel);
            for (size_t lane = 0; lane < centers_.width(panel); lane += kLanes<float>) {
                const Floats lower = load_floats(&lower_[lane]);
                store(&tile.lower[r][lane],
                      maximum(absolute(lower) < kHuge ? lower * (1 - kOutward) - kTiny
                                                      : broadcast(-kInfinity),
                              load(&centers_.padding[panel * kPanel + lane])));
            }
        }
    }

    // Twice as wide as the error, so that a row which is skipped later, by the triangle
    // inequality, is clear of the reference distance's own cancellation too.
    GPUKM_INLINE float upper(size_t r, size_t slot, float lower) const {
        if (lower == -kInfinity) return kInfinity;
        const float error = errors_[r] * (norms_[r] + centers_.slot_norms[slot]);
        return (lower + 4 * error + 3 * kTiny) * (1 + 2 * kOutward);
    }

   private:
    template <bool kManhattan>
    GPUKM_INLINE void bound_row(const SparseRow<Real>& x, size_t r, size_t panel) {
        if (scaled_.size() < x.size + kLanes<Real>) scaled_.resize(x.size + kLanes<Real>);
        Vector<Real> norms{};
        for (size_t place = 0; place < x.size; place += kLanes<Real>) {
            const Vector<Real> values =
                load_upto(x.values + place, x.size - place) * centers_.frame.scale;
            store(&scaled_[place], values);
            norms = add_term<kManhattan>(norms, values);
        }
        norms_[r] = sum_lanes(norms);
        errors_[r] = 4 * (x.size + 8) * kRoundoff<Real> + reference_error_;

        const size_t lanes = centers_.stride(panel);
        size_t lane = 0;
        for (; lane + 4 * kLanes<Real> <= lanes; lane += 4 * kLanes<Real>)
            add_up<kManhattan, 4>(x, r, panel, lane);
        const size_t left = (lanes - lane) / kLanes<Real>;
        if (left == 3) add_up<kManhattan, 3>(x, r, panel, lane);
        if (left == 2) add_up<kManhattan, 2>(x, r, panel, lane);
        if (left == 1) add_up<kManhattan, 1>(x, r, panel, lane);
    }

    template <bool kManhattan, size_t kVectors>
    GPUKM_INLINE void add_up(const SparseRow<Real>& x, size_t r, size_t panel, size_t lane) {
        const Real *columns = columns_ + panel * kPanel * centers_.d + lane,
                   *values = scaled_.data();
        const size_t lanes = centers_.stride(panel);
        Vector<Real> even[kVectors] = {}, odd[kVectors] = {};  // two chains hide the latency
        size_t place = 0;
        for (; place + 2 <= x.size; place += 2) {
            add_value<kManhattan>(even, values[place], columns + x.column(place) * lanes);
            add_value<kManhattan>(odd, values[place + 1], columns + x.column(place + 1) * lanes);
        }
        if (place < x.size)
            add_value<kManhattan>(even, values[place], columns + x.column(place) * lanes);
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++, lane += kLanes<Real>) {
            const Vector<Real> center_norms = load(&centers_.slot_norms[panel * kPanel + lane]);
            const Vector<Real> sum = even[v] + odd[v], both = center_norms + norms_[r];
            store(&lower_[lane],
                  (kManhattan ? center_norms + sum : both - 2 * sum) - errors_[r] * both);
        }
    }

    template <bool kManhattan, size_t kVectors>
    GPUKM_INLINE static void add_value(Vector<Real> (&sums)[kVectors], Real value,
                                       const Real* column) {
        GPUKM_UNROLL
        for (size_t v = 0; v < kVectors; v++) {
            const Vector<Real> c = load(column + v * kLanes<Real>);
            sums[v] = kManhattan ? sums[v] + (absolute(value - c) - absolute(c))
                                 : multiply_add(broadcast(value), c, sums[v]);
        }
    }

    const Centers<Real>& centers_;
    const Real* columns_;
    const Rows rows_;
    const Real reference_error_;
    Buffer<Real> scaled_;  // one row's values
    Real norms_[kTileRows], errors_[kTileRows];
    alignas(kCacheLine) Real lower_[kPanel] = {};
};
