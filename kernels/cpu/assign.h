// One assignment step over a span of rows: skip what the bounds settle, and search for the rest.
// gpukm/backends/numpy/assignment.py is the twin.

template <class Real>
class Assignment {
   public:
    // `bounded` says that the bounds are those of the centres before their last update, and that
    // `coded`, if it has memory, is filled. Otherwise rows are coded as they come.
    Assignment(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds, bool bounded,
               CodedRows coded, size_t batch_rows)
        : rows_(rows),
          centers_(centers),
          bounds_(bounds),
          bounded_(bounded),
          coded_(coded),
          batch_rows_(batch_rows) {}

    PairCounts run(Span span) {
        if (centers_.screen == kFewColumns) {
            run_few_columns(span);
        } else {
            with_screen(rows_, centers_, coded_, [&](auto& screen) { run_search(span, screen); });
        }
        return counts_;
    }

   private:
    // Fills `batch_` with rows that need a search, which it takes off the front of `rest`.
    size_t next_batch(Span& rest) {
        batch_.resize(std::min(batch_rows_, rest.end - rest.first));
        if (!bounded_) {
            std::iota(batch_.begin(), batch_.end(), rest.first);
            rest.first += batch_.size();
            return batch_.size();
        }
        size_t count = 0;
        while (rest.first < rest.end && 8 * count < 7 * batch_.size()) {
            const size_t end = std::min(rest.end, rest.first + batch_.size() - count);
            count += loosen(centers_, bounds_, {rest.first, end}, &batch_[count]);
            rest.first = end;
        }
        return count;
    }

    template <class Screen>
    void run_search(Span rest, Screen& screen) {
        Search<Real, Screen> search(rows_, centers_, bounds_, screen, counts_);
        const bool transient = Screen::kCoarse && !coded_.codes;
        const size_t scratch_rows = transient ? std::min(batch_rows_, rest.end - rest.first) : 0;
        Buffer<i8> codes(scratch_rows * code_bytes(rows_.d));
        std::vector<Quantized> terms(scratch_rows);
        while (rest.first < rest.end) {
            const size_t first = rest.first, count = next_batch(rest);
            if (transient) coded_ = {codes.data(), terms.data(), first};
            if (Screen::kCoarse && !bounded_)
                quantize_rows(rows_, {first, rest.first}, centers_.frame, coded_);
            search.run(batch_.data(), count, bounded_);
        }
    }

    void run_few_columns(Span rest) {
        FewColumns<Real> fused(rows_, centers_, bounds_);
        DirectScreen<Real> screen(centers_, rows_);
        Search<Real, DirectScreen<Real>> search(rows_, centers_, bounds_, screen, counts_);
        while (rest.first < rest.end) {
            const size_t count = next_batch(rest), unsure = fused.run(batch_.data(), count);
            counts_.screened += count * centers_.k;
            if (unsure) search.run(batch_.data(), unsure, false);
        }
    }

    const Rows& rows_;
    const Centers<Real>& centers_;
    const Bounds bounds_;
    const bool bounded_;
    CodedRows coded_;
    const size_t batch_rows_;
    std::vector<u32> batch_;
    PairCounts counts_;
};
