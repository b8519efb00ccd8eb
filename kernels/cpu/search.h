// The exact nearest centre of each row in a batch.
//
// A screen bounds the distances a tile at a time. A centre joins a row's shortlist if its lower
// bound is within the row's *reach*, the least upper bound so far. Where the 8-bit screen leaves
// much of a panel, the direct screen goes over that panel again. A shortlist of several is
// narrowed by direct sums, and what still ties is decided by the reference distance.

// How many pairs of a row and a centre each step worked on.
struct PairCounts {
    size_t screened = 0, refined = 0, rechecked = 0;
};

template <class Real, class Screen>
class Search {
   public:
    Search(const Rows& rows, const Centers<Real>& centers, const Bounds& bounds, Screen& screen,
           PairCounts& counts)
        : rows_(rows),
          centers_(centers),
          bounds_(bounds),
          screen_(screen),
          counts_(counts),
          reader_(rows),
          bracket_(rows.d),
          reference_(rows, centers.values.data(), centers.norms.data(), centers.manhattan) {}

    // `bounded` says that the rows' labels and bounds hold for these centres.
    void run(const u32* batch, size_t count, bool bounded) {
        if (!count) return;
        start(batch, count, bounded);
        const size_t groups = centers_.groups;
        // A row's own group comes first: it tightens the reach, which may spare the others.
        if (bounded && groups > 1) screen_own_groups(count);
        for (size_t group = 0; group < groups; group++) {
            const Member* members = members_.data();
            const float* floors = &floor(0, group);
            screen_group(group, list_where({0, count}, chosen_.data(), [=](size_t member) {
                             return (members[member].own_group != group) &
                                    (floors[member * groups] <= members[member].reach);
                         }));
        }
        if (!crowds_.empty()) screen_crowds();
        settle(count);
    }

   private:
    static constexpr u32 kNone = UINT32_MAX;
    static constexpr int kCrowd = 12;  // so many single pairs cost as much as a panel

    struct Member {
        float best;     // the least upper bound
        float reach;    // that, widened by the reserve; finite, so that no empty slot is in reach
        u32 own_group;  // or kNone
        u32 shortlist;  // its last candidate, or kNone
    };
    struct Candidate {
        u32 slot;
        float lower;
        u32 previous;
    };
    struct Crowd {
        u32 member, panel;
        float lower;
    };

    // A lower bound on the group's centres that are not on the member's shortlist.
    GPUKM_INLINE float& floor(size_t member, size_t group) {
        return floors_[member * centers_.groups + group];
    }

    GPUKM_INLINE void rule_out(size_t member, size_t slot, float lower) {
        float& bound = floor(member, centers_.group_of[slot]);
        bound = std::min(bound, lower);
    }

    GPUKM_INLINE void tighten(Member& row, float upper) const {
        row.best = std::min(row.best, upper);
        float reach = row.best;
        if (bounds_.reserve > 0) {
            reach = upper_distance(reach) + bounds_.reserve;
            reach *= reach;
        }
        row.reach = std::min(reach, FLT_MAX);
    }

    void start(const u32* batch, size_t count, bool bounded) {
        const size_t groups = centers_.groups;
        batch_ = batch;
        members_.resize(count), chosen_.resize(count), chosen_rows_.resize(count);
        floors_.assign(count * groups, 0);
        listed_ = 0;
        for (size_t member = 0; member < count; member++) {
            const size_t row = batch[member];
            members_[member] = {kInfinity, FLT_MAX, kNone, kNone};
            if (!bounded || groups == 1) continue;
            members_[member].own_group = centers_.group_of[centers_.slot_of[bounds_.labels[row]]];
            const float* lower = bounds_.lower + row * groups;
            float* __restrict floors = &floor(member, 0);
            for (size_t group = 0; group < groups; group++) {
                const float distance = std::max(lower[group], 0.0f);
                floors[group] = distance * distance * (1 - kOutward) - kTiny;
            }
        }
    }

    void screen_own_groups(size_t count) {
        first_of_group_.assign(centers_.groups, kNone);
        next_of_group_.resize(count);
        for (size_t member = count; member--;)
            next_of_group_[member] =
                std::exchange(first_of_group_[members_[member].own_group], member);
        for (size_t group = 0; group < centers_.groups; group++) {
            size_t wanted = 0;
            for (u32 member = first_of_group_[group]; member != kNone;
                 member = next_of_group_[member])
                chosen_[wanted++] = member;
            screen_group(group, wanted);
        }
    }

    void screen_group(size_t group, size_t count) {
        for (size_t i = 0; i < count; i++) {
            floor(chosen_[i], group) = kInfinity;
            chosen_rows_[i] = batch_[chosen_[i]];
        }
        const size_t first = group * centers_.group_panels;
        for (size_t panel = first; panel < std::min(centers_.panels, first + centers_.group_panels);
             panel++) {
            screen_panel(screen_, panel, count);
            counts_.screened += count * centers_.width(panel);
        }
    }

    template <class AnyScreen>
    void screen_panel(AnyScreen& screen, size_t panel, size_t count) {
        centers_.width(panel) <= kPanel / 2 ? screen_lanes<kPanel / 2>(screen, panel, count)
                                            : screen_lanes<kPanel>(screen, panel, count);
    }

    // Puts the centres that are in reach on the chosen members' shortlists, and the others' least
    // bound in their floors.
    template <size_t kLanesUsed, class AnyScreen>
    void screen_lanes(AnyScreen& screen, size_t panel, size_t count) {
        const size_t group = centers_.group_of[panel * kPanel];
        Tile tile;
        for (size_t first = 0; first < count; first += kTileRows) {
            screen.bound(&chosen_rows_[first], count - first, panel, tile);
            // In stages, so that a mispredicted branch does not hold up the other rows' arithmetic.
            const u32* members = &chosen_[first];
            u32 hits = 0;
            float lowest[kTileRows];
            const size_t present = std::min(kTileRows, count - first);
            for (size_t r = 0; r < present; r++) {
                lowest[r] = least_above<kLanesUsed>(tile.lower[r]);
                hits |= (lowest[r] <= members_[members[r]].reach) << r;
            }
            u32 survivors[kTileRows];
            float others[kTileRows];
            for (u32 left = hits; left; left &= left - 1) {
                const size_t r = std::countr_zero(left);
                Member& row = members_[members[r]];
                const int leader =
                    std::countr_zero(lanes_within(tile.lower[r], kLanesUsed, lowest[r]));
                tighten(row, screen.upper(r, panel * kPanel + leader, lowest[r]));
                survivors[r] = lanes_within(tile.lower[r], kLanesUsed, row.reach);
                others[r] = least_above<kLanesUsed>(tile.lower[r], row.reach);
            }
            for (u32 left = hits; left; left &= left - 1) {
                const size_t r = std::countr_zero(left);
                if (AnyScreen::kCoarse && std::popcount(survivors[r]) >= kCrowd) {
                    crowds_.push_back({members[r], (u32)panel, lowest[r]});
                    lowest[r] = kInfinity;
                } else {
                    shortlist(members_[members[r]], panel, tile.lower[r], survivors[r]);
                    lowest[r] = others[r];
                }
            }
            for (size_t r = 0; r < present; r++)
                floor(members[r], group) = std::min(floor(members[r], group), lowest[r]);
        }
    }

    GPUKM_INLINE void shortlist(Member& row, size_t panel, const float* lowers, u32 lanes) {
        if (candidates_.size() < listed_ + kPanel) candidates_.resize(2 * listed_ + kPanel);
        for (; lanes; lanes &= lanes - 1) {
            const int lane = std::countr_zero(lanes);
            candidates_[listed_] = {u32(panel * kPanel + lane), lowers[lane], row.shortlist};
            row.shortlist = listed_++;
        }
    }

    // The crowds come in runs of one panel, and a run names a member at most once.
    void screen_crowds() {
        if (!finer_) finer_.emplace(centers_, rows_);
        for (size_t next = 0; next < crowds_.size();) {
            const size_t panel = crowds_[next].panel;
            size_t count = 0;
            for (; next < crowds_.size() && crowds_[next].panel == panel; next++) {
                const Crowd& crowd = crowds_[next];
                if (crowd.lower > members_[crowd.member].reach) {
                    rule_out(crowd.member, panel * kPanel, crowd.lower);
                } else {
                    chosen_[count] = crowd.member;
                    chosen_rows_[count++] = batch_[crowd.member];
                }
            }
            screen_panel(*finer_, panel, count);
            counts_.refined += count * centers_.width(panel);
        }
        crowds_.clear();
    }

    // Takes the candidates above `limit` off the shortlist, and says how many are left.
    GPUKM_INLINE size_t thin(size_t member, float limit) {
        size_t left = 0;
        for (u32* link = &members_[member].shortlist; *link != kNone;) {
            Candidate& candidate = candidates_[*link];
            if (candidate.lower > limit) {
                rule_out(member, candidate.slot, candidate.lower);
                *link = candidate.previous;
            } else {
                link = &candidate.previous;
                left++;
            }
        }
        return left;
    }

    void settle(size_t count) {
        const size_t doubts = list_where({0, count}, chosen_.data(), [&](size_t member) {
            return thin(member, members_[member].reach) > 1;
        });
        const size_t look_ahead = reader_.look_ahead();
        for (size_t i = 0; i < doubts + look_ahead; i++) {
            if (i < doubts) reader_.expect(batch_[chosen_[i]]);
            if (i < look_ahead) continue;
            const size_t member = chosen_[i - look_ahead];
            if (Screen::kCoarse) refine(member);
            if (thin(member, members_[member].best) > 1) recheck(member);
        }
        for (float& bound : floors_) bound = lower_distance(bound);
        for (size_t member = 0; member < count; member++) record(member);
    }

    void refine(size_t member) {
        Member& row = members_[member];
        const Real* x = reader_[batch_[member]];
        for (u32 at = row.shortlist; at != kNone; at = candidates_[at].previous) {
            Candidate& candidate = candidates_[at];
            const Real* c = &centers_.values[centers_.center_in[candidate.slot] * rows_.d];
            candidate.lower = bracket_.lower(direct_squares(x, c, rows_.d, centers_.frame.scale));
            row.best = std::min(row.best, bracket_.upper(candidate.lower));
            counts_.refined++;
        }
    }

    // Leaves one candidate: the nearest by the reference distance, ties to the lowest index.
    void recheck(size_t member) {
        reference_.select(batch_[member]);
        u32 winner = kNone;
        std::pair<double, i32> nearest;
        for (u32 at = members_[member].shortlist; at != kNone; at = candidates_[at].previous) {
            const i32 center = centers_.center_in[candidates_[at].slot];
            const std::pair<double, i32> rival{reference_.to(center), center};
            u32 loser = at;
            if (winner == kNone || rival < nearest) nearest = rival, std::swap(winner, loser);
            if (loser != kNone) rule_out(member, candidates_[loser].slot, candidates_[loser].lower);
            counts_.rechecked++;
        }
        members_[member].shortlist = winner;
    }

    GPUKM_INLINE void record(size_t member) {
        const size_t row = batch_[member], groups = centers_.groups;
        const u32 winner = members_[member].shortlist;
        // There is none only if the row has changed since its bounds or codes were made.
        if (winner == kNone)
            throw std::invalid_argument("X changed during the fit: it must stay as it is");
        bounds_.labels[row] = centers_.center_in[candidates_[winner].slot];
        bounds_.upper[row] = upper_distance(members_[member].best);
        const float* floors = &floor(member, 0);
        float* __restrict lower = bounds_.lower + row * groups;
        for (size_t group = 0; group < groups; group++) lower[group] = floors[group];
    }

    const Rows& rows_;
    const Centers<Real>& centers_;
    const Bounds bounds_;
    Screen& screen_;
    PairCounts& counts_;
    RowReader<Real> reader_;
    const DirectBracket<Real> bracket_;
    Reference<Real> reference_;
    std::optional<DirectScreen<Real>> finer_;

    const u32* batch_ = nullptr;
    std::vector<Member> members_;
    std::vector<float> floors_;
    std::vector<u32> chosen_, chosen_rows_;  // the members that one step works on, and their rows
    std::vector<u32> first_of_group_, next_of_group_;  // the members by own group, as linked lists
    std::vector<Candidate> candidates_;                // every shortlist, as linked lists
    size_t listed_ = 0;
    std::vector<Crowd> crowds_;
};
