// The vector types and operations, and every intrinsic. Arithmetic uses the compiler's vector
// extensions, and is never contracted: only `multiply_add` may fuse, and only screens call it.

#if defined(GPUKM_AVX512)
constexpr size_t kVectorBytes = 64;
#elif defined(GPUKM_AVX2)
constexpr size_t kVectorBytes = 32;
#else
constexpr size_t kVectorBytes = 16;
#endif

#ifdef __SANITIZE_ADDRESS__  // g++ takes many minutes over the instrumented code once it is inlined
#define GPUKM_INLINE inline
#else
#define GPUKM_INLINE inline __attribute__((always_inline))
#endif
#define GPUKM_UNROLL _Pragma("GCC unroll 16")

template <class T, size_t kBytes>
struct VectorOf {
    typedef T type __attribute__((vector_size(kBytes)));
};
template <class T>
using Vector = typename VectorOf<T, kVectorBytes>::type;
template <class T>
using Short = typename VectorOf<T, 16>::type;  // the width that every CPU has
template <class T>
constexpr size_t kLanes = kVectorBytes / sizeof(T);

using Floats = Vector<float>;
using Doubles = Vector<double>;
using Ints = Vector<i32>;
using Longs = Vector<i64>;

template <class T>
GPUKM_INLINE Vector<T> load(const T* from) {
    Vector<T> vector;
    __builtin_memcpy(&vector, from, sizeof vector);
    return vector;
}

template <class T>
GPUKM_INLINE void store(T* to, Vector<T> vector) {
    __builtin_memcpy(to, &vector, sizeof vector);
}

template <class T>
GPUKM_INLINE Vector<T> broadcast(T value) {
    return value - Vector<T>{};
}

GPUKM_INLINE Floats absolute(Floats a) { return (Floats)((Ints)a & INT32_MAX); }
GPUKM_INLINE Doubles absolute(Doubles a) { return (Doubles)((Longs)a & INT64_MAX); }

GPUKM_INLINE void transpose_square(Short<double> (&rows)[2]) {
    const Short<double> a = rows[0], b = rows[1];
    rows[0] = Short<double>{a[0], b[0]}, rows[1] = Short<double>{a[1], b[1]};
}

GPUKM_INLINE void transpose_square(Short<float> (&rows)[4]) {
#ifdef __x86_64__
    _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
#else
    const Short<float> a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    for (int i = 0; i < 4; i++) rows[i] = Short<float>{a[i], b[i], c[i], d[i]};
#endif
}

GPUKM_INLINE void prefetch(const void* from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += kCacheLine)
        __builtin_prefetch(static_cast<const char*>(from) + at);
}

// Each instruction set defines:
//   load_first(from, count)   the first `count` lanes, and zeros after them
//   load_doubles(from)        floats, widened; with a count, as load_first
//   load_floats(from)         doubles, rounded; or Halfs, widened
//   store_bytes(to, ints)     lanes within -128 to 127, narrowed
//   minimum, maximum(a, b)    b, if either is NaN
//   at_most(a, b)             a bit for each lane in which a <= b
//   least, sum_lanes(a)       sum_lanes adds the upper half to the lower, again and again
//   dot4(sum, a, b)           each lane gains the dot product of 4 unsigned and 4 signed bytes

#if defined(GPUKM_AVX512) || defined(GPUKM_AVX2)

GPUKM_INLINE float least(__m256 a) {
    __m128 half = _mm_min_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    half = _mm_min_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_min_ss(half, _mm_movehdup_ps(half)));
}
GPUKM_INLINE float sum_lanes(__m256 a) {
    __m128 half = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}
GPUKM_INLINE double sum_lanes(__m256d a) {
    const __m128d half = _mm256_castpd256_pd128(a) + _mm256_extractf128_pd(a, 1);
    return half[0] + half[1];
}

#endif
#if defined(GPUKM_AVX512)

GPUKM_INLINE Floats load_first(const float* from, size_t count) {
    return _mm512_maskz_loadu_ps((1u << count) - 1, from);
}
GPUKM_INLINE Doubles load_first(const double* from, size_t count) {
    return _mm512_maskz_loadu_pd((1u << count) - 1, from);
}
GPUKM_INLINE Doubles load_doubles(const float* from) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
}
GPUKM_INLINE Doubles load_doubles(const float* from, size_t count) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1u << count) - 1, from));
}
GPUKM_INLINE Floats load_floats(const double* from) {
    const __m512 low = _mm512_castps256_ps512(_mm512_cvtpd_ps(load(from)));
    return _mm512_insertf32x8(low, _mm512_cvtpd_ps(load(from + 8)), 1);
}
GPUKM_INLINE Floats load_floats(const Half* from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i*)from));
}
GPUKM_INLINE void store_bytes(i8* to, Ints a) {
    _mm_storeu_si128((__m128i*)to, _mm512_cvtepi32_epi8((__m512i)a));
}
GPUKM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
GPUKM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
    return _mm512_fmadd_pd(a, b, c);
}
GPUKM_INLINE Floats minimum(Floats a, Floats b) { return _mm512_min_ps(a, b); }
GPUKM_INLINE Doubles minimum(Doubles a, Doubles b) { return _mm512_min_pd(a, b); }
GPUKM_INLINE Floats maximum(Floats a, Floats b) { return _mm512_max_ps(a, b); }
GPUKM_INLINE Doubles maximum(Doubles a, Doubles b) { return _mm512_max_pd(a, b); }
GPUKM_INLINE Floats square_root(Floats a) { return _mm512_sqrt_ps(a); }
GPUKM_INLINE u32 at_most(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
GPUKM_INLINE u32 at_most(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
GPUKM_INLINE float least(Floats a) {
    return least(_mm256_min_ps(_mm512_castps512_ps256(a), _mm512_extractf32x8_ps(a, 1)));
}
GPUKM_INLINE float sum_lanes(Floats a) {
    return sum_lanes(_mm512_castps512_ps256(a) + _mm512_extractf32x8_ps(a, 1));
}
GPUKM_INLINE double sum_lanes(Doubles a) {
    return sum_lanes(_mm512_castpd512_pd256(a) + _mm512_extractf64x4_pd(a, 1));
}
// Inline assembly, because with the intrinsic GCC 12 copies every accumulator twice in each step.
GPUKM_INLINE Ints dot4(Ints sum, Ints a, Ints b) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}
constexpr int kLargestCenterCode = 127;

#elif defined(GPUKM_AVX2)

GPUKM_INLINE Floats load_first(const float* from, size_t count) {
    return _mm256_maskload_ps(from, (__m256i)(Ints{0, 1, 2, 3, 4, 5, 6, 7} < (i32)count));
}
GPUKM_INLINE Doubles load_first(const double* from, size_t count) {
    return _mm256_maskload_pd(from, (__m256i)(Longs{0, 1, 2, 3} < (i64)count));
}
GPUKM_INLINE Doubles load_doubles(const float* from) { return _mm256_cvtps_pd(_mm_loadu_ps(from)); }
GPUKM_INLINE Doubles load_doubles(const float* from, size_t count) {
    return _mm256_cvtps_pd(_mm256_castps256_ps128(load_first(from, count)));
}
GPUKM_INLINE Floats load_floats(const double* from) {
    return _mm256_set_m128(_mm256_cvtpd_ps(load(from + 4)), _mm256_cvtpd_ps(load(from)));
}
GPUKM_INLINE Floats load_floats(const Half* from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i*)from));
}
GPUKM_INLINE void store_bytes(i8* to, Ints a) {
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)a),
                                           _mm256_extracti128_si256((__m256i)a, 1));
    _mm_storeu_si64(to, _mm_packs_epi16(shorts, shorts));
}
GPUKM_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
GPUKM_INLINE Doubles multiply_add(Doubles a, Doubles b, Doubles c) {
    return _mm256_fmadd_pd(a, b, c);
}
GPUKM_INLINE Floats minimum(Floats a, Floats b) { return _mm256_min_ps(a, b); }
GPUKM_INLINE Doubles minimum(Doubles a, Doubles b) { return _mm256_min_pd(a, b); }
GPUKM_INLINE Floats maximum(Floats a, Floats b) { return _mm256_max_ps(a, b); }
GPUKM_INLINE Doubles maximum(Doubles a, Doubles b) { return _mm256_max_pd(a, b); }
GPUKM_INLINE Floats square_root(Floats a) { return _mm256_sqrt_ps(a); }
GPUKM_INLINE u32 at_most(Floats a, Floats b) { return _mm256_movemask_ps((Floats)(a <= b)); }
GPUKM_INLINE u32 at_most(Doubles a, Doubles b) { return _mm256_movemask_pd((Doubles)(a <= b)); }
GPUKM_INLINE Ints dot4(Ints sum, Ints a, Ints b) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)a, (__m256i)b);
    sum += (Ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    asm("" : "+x"(sum));  // or GCC 12 copies every accumulator in each step
    return sum;
}
// A pair of products saturates at 2^15, so the unsigned factor has seven bits.
constexpr int kLargestCenterCode = 63;

#else

template <class T>
GPUKM_INLINE Vector<T> load_first(const T* from, size_t count) {
    Vector<T> vector{};
    GPUKM_UNROLL
    for (size_t lane = 0; lane < kLanes<T>; lane++)
        if (lane < count) vector[lane] = from[lane];
    return vector;
}
GPUKM_INLINE Doubles load_doubles(const float* from) { return Doubles{from[0], from[1]}; }
GPUKM_INLINE Doubles load_doubles(const float* from, size_t count) {
    return Doubles{count > 0 ? from[0] : 0.0, count > 1 ? from[1] : 0.0};
}
GPUKM_INLINE Floats load_floats(const double* from) {
    return Floats{(float)from[0], (float)from[1], (float)from[2], (float)from[3]};
}
// For finite values: move the exponent and significand into place, and correct the bias.
GPUKM_INLINE Floats load_floats(const Half* from) {
    const Vector<u32> bits{from[0].bits, from[1].bits, from[2].bits, from[3].bits};
    return (Floats)((bits & 0x7fff) << 13 | (bits & 0x8000) << 16) * 0x1p112f;
}
GPUKM_INLINE void store_bytes(i8* to, Ints a) {
    for (size_t lane = 0; lane < kLanes<i32>; lane++) to[lane] = a[lane];
}
template <class V>
GPUKM_INLINE V multiply_add(V a, V b, V c) {
    return a * b + c;
}
template <class V>
GPUKM_INLINE V minimum(V a, V b) {
    return a < b ? a : b;
}
template <class V>
GPUKM_INLINE V maximum(V a, V b) {
    return a > b ? a : b;
}
GPUKM_INLINE Floats square_root(Floats a) {
    return Floats{std::sqrt(a[0]), std::sqrt(a[1]), std::sqrt(a[2]), std::sqrt(a[3])};
}
GPUKM_INLINE u32 at_most(Floats a, Floats b) {
    const Ints bits = (a <= b) & Ints{1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}
GPUKM_INLINE u32 at_most(Doubles a, Doubles b) { return (a[0] <= b[0]) | (a[1] <= b[1]) << 1; }
GPUKM_INLINE float least(Floats a) {
    return std::min<float>(std::min<float>(a[0], a[2]), std::min<float>(a[1], a[3]));
}
GPUKM_INLINE float sum_lanes(Floats a) { return (a[0] + a[2]) + (a[1] + a[3]); }
GPUKM_INLINE double sum_lanes(Doubles a) { return a[0] + a[1]; }
constexpr int kLargestCenterCode = 127;

#endif

GPUKM_INLINE Floats load_floats(const float* from) { return load(from); }
GPUKM_INLINE Doubles load_doubles(const double* from) { return load(from); }
GPUKM_INLINE Doubles load_doubles(const double* from, size_t count) {
    return load_first(from, count);
}

// A whole vector where `left` values remain, and otherwise those and zeros.
template <class T>
GPUKM_INLINE Vector<T> load_upto(const T* from, size_t left) {
    return left >= kLanes<T> ? load(from) : load_first(from, left);
}
template <class T>
GPUKM_INLINE Doubles load_doubles_upto(const T* from, size_t left) {
    return left >= kLanes<double> ? load_doubles(from) : load_doubles(from, left);
}
