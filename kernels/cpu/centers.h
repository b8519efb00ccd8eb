// k centres, laid out for the screen that will meet them.
//
// Centres sit in *slots*, 32 to a *panel*, and consecutive panels make a *group*: the unit for
// which a row keeps a lower bound, as in Yinyang k-means. The caller chooses the slots, so that
// neighbours share a group.

// gpukm/backends/compiled/planning.py chooses among these.
enum ScreenKind { kInt8 = 0, kDirect = 1, kFewColumns = 2, kSparse = 3 };

template <class Real>
class Centers {
   public:
    const Frame<Real> frame;
    const ScreenKind screen;
    const bool manhattan;
    const size_t k, d, panels, group_panels, groups;
    std::vector<i32> center_in, slot_of, group_of;  // by slot, by centre and by slot
    Buffer<Real> values;                            // [centre, column], as they were given
    Buffer<float> padding;  // [slot]: the least bound, infinite if it is empty

    // How far each centre, and the farthest mover of each group, went in the last `update`.
    Buffer<float> drift, group_drift;

    Buffer<CenterCode> codes;                                  // kInt8: a panel after another
    Buffer<float> steps, squared_lengths, lengths, residuals;  // kInt8: `Quantized`, by slot
    Buffer<Real> scaled;                                       // kFewColumns: [centre, column]
    Buffer<double> norms;     // kSparse: the reference's, by centre
    Buffer<Real> slot_norms;  // kSparse: in the frame's units, by slot

    Centers(const Frame<Real>& frame, ScreenKind screen, bool manhattan, const i32* order, size_t k,
            size_t d, size_t group_panels)
        : frame(frame),
          screen(screen),
          manhattan(manhattan),
          k(k),
          d(d),
          panels((k + kPanel - 1) / kPanel),
          group_panels(group_panels),
          groups((panels + group_panels - 1) / group_panels),
          center_in(order, order + k),
          slot_of(k),
          group_of(k),
          values(k * d),
          padding(panels * kPanel, kInfinity),
          drift(k),
          group_drift(round_up(groups, kLanes<float>)) {
        for (size_t slot = 0; slot < k; slot++) {
            slot_of.at(center_in[slot]) = slot;
            group_of[slot] = slot / kPanel / group_panels;
            padding[slot] = -kInfinity;
        }
        const size_t slots = panels * kPanel;
        if (screen == kInt8) {
            codes.resize(slots * code_bytes(d));
            steps = lengths = residuals = Buffer<float>(slots);
            squared_lengths.assign(slots, 0);
        }
        if (screen == kFewColumns) scaled.resize(k * d);
        if (screen == kSparse) norms.resize(k), slot_norms.resize(slots);
    }

    // One unit of reference distance, in the frame's units.
    double unit() const { return manhattan ? frame.scale : double{frame.scale} * frame.scale; }

    size_t width(size_t panel) const { return std::min(kPanel, k - panel * kPanel); }

    bool equals(const Real* centers) const {
        return filled_ && !std::memcmp(centers, values.data(), k * d * sizeof(Real));
    }

    // No other thread may be using the centres.
    void update(const Real* centers) {
        std::fill(group_drift.begin(), group_drift.end(), 0);
        Quantizer<Real> quantize(frame, screen == kInt8 ? d : 0);
        Buffer<i8> own_codes(screen == kInt8 ? code_bytes(d) : 0);
        for (size_t slot = 0; slot < k; slot++) {
            const size_t center = center_in[slot];
            const Real* c = centers + center * d;
            Real* old = &values[center * d];
            drift[center] = 0;
            if (filled_ && !std::memcmp(c, old, d * sizeof(Real))) continue;
            if (filled_) {
                const double moved = std::sqrt(reference_distance(c, old, d, false)) * frame.scale;
                drift[center] = moved * (1 + kOutward) + kTiny;
                group_drift[group_of[slot]] = std::max(group_drift[group_of[slot]], drift[center]);
            }
            std::copy_n(c, d, old);
            transposed_ = false;
            if (screen == kInt8) {
                const Quantized terms = quantize(c, kLargestCenterCode, own_codes.data());
                pack_center(own_codes.data(), code_bytes(d), slot % kPanel,
                            &codes[slot / kPanel * kPanel * code_bytes(d)]);
                steps[slot] = terms.step, squared_lengths[slot] = terms.squared_length;
                lengths[slot] = terms.length, residuals[slot] = terms.residual;
            } else if (screen == kFewColumns) {
                for (size_t i = 0; i < d; i++) scaled[center * d + i] = c[i] * frame.scale;
            } else if (screen == kSparse) {
                norms[center] = reference_norm(c, d, manhattan);
                slot_norms[slot] = norms[center] * unit();
            }
        }
        filled_ = true;
    }

    // A panel's centres, rounded up to whole vectors.
    size_t lanes(size_t panel) const { return round_up(width(panel), kLanes<Real>); }

    // From one of a panel's `columns` to the next. Less than a vector of centres is not padded:
    // the spare lanes then read the next column, and `padding` masks their results.
    size_t stride(size_t panel) const {
        return width(panel) < kLanes<Real> ? width(panel) : lanes(panel);
    }

    // [panel][column][lane], times the frame's scale. Made at first use, as most fits by the
    // 8-bit screen never need it.
    const Real* columns() const {
        const std::lock_guard<std::mutex> lock(transposing_);
        if (transposed_) return columns_.data();
        columns_.resize(((panels - 1) * kPanel + stride(panels - 1)) * d + kLanes<Real>);
        constexpr size_t kBlock = 64;  // columns, so that the writes stay in L1
        for (size_t panel = 0; panel < panels; panel++) {
            Real* to = &columns_[panel * kPanel * d];
            const size_t step = stride(panel);
            const Real scale = frame.scale;
            for (size_t first = 0; first < d; first += kBlock) {
                for (size_t lane = 0; lane < width(panel); lane++) {
                    const Real* c = &values[center_in[panel * kPanel + lane] * d];
                    for (size_t i = first; i < std::min(d, first + kBlock); i++)
                        to[i * step + lane] = c[i] * scale;
                }
            }
        }
        transposed_ = true;
        return columns_.data();
    }

   private:
    bool filled_ = false;
    mutable bool transposed_ = false;
    mutable Buffer<Real> columns_;
    mutable std::mutex transposing_;
};
