// The kernels that candle lacks. NVRTC compiles them when a model loads, with HALF defined for bf16.
// A thread works on eight neighbouring values at a time, and always computes in f32.

#ifdef HALF
typedef unsigned short Value;
__device__ float widen(Value value) { return __uint_as_float((unsigned)value << 16); }
__device__ Value narrow(float value) {
    Value rounded;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
    return rounded;
}
#else
typedef float Value;
__device__ float widen(Value value) { return value; }
__device__ Value narrow(float value) { return value; }
#endif

typedef unsigned long long Size;
#define LOWEST __uint_as_float(0xff800000)
#define EACH(i) _Pragma("unroll") for (int i = 0; i < 8; i++)

struct alignas(16) Packed { Value at[8]; };
struct Eight { float at[8]; };

__device__ Size thread_number() { return (Size)blockIdx.x * blockDim.x + threadIdx.x; }

// Reads at most `left` values. The others are `filler`.
__device__ __forceinline__ Eight load(const Value* from, int left, float filler = 0) {
    Eight values;
    if (left >= 8 && (Size)from % 16 == 0) {
        Packed packed = *(const Packed*)from;
        EACH(i) values.at[i] = widen(packed.at[i]);
    } else {
        EACH(i) values.at[i] = i < left ? widen(from[i]) : filler;
    }
    return values;
}

__device__ __forceinline__ void save(Value* to, int left, const Eight& values) {
    if (left >= 8 && (Size)to % 16 == 0) {
        Packed packed;
        EACH(i) packed.at[i] = narrow(values.at[i]);
        *(Packed*)to = packed;
    } else {
        EACH(i) if (i < left) to[i] = narrow(values.at[i]);
    }
}

// The sum over a group of neighbouring threads, whose size is a power of two up to 32.
__device__ __forceinline__ float group_sum(float value, int size) {
    unsigned group = (0xffffffffu >> (32 - size)) << (threadIdx.x % 32 & ~(size - 1));
    for (int step = size / 2; step > 0; step /= 2) value += __shfl_xor_sync(group, value, step);
    return value;
}

// This thread's place in a matrix of one thread per eight values.
struct Place {
    unsigned row, column;
    int left;
    __device__ Place(unsigned width) {
        unsigned per_row = (width + 7) / 8, number = thread_number();
        row = number / per_row, column = number % per_row * 8, left = width - column;
    }
};

// The numbers are those of `step` in mod.rs.
__device__ __forceinline__ float apply(unsigned step, float x, float other) {
    switch (step) {
    case 1: return x + other;
    case 2: return x * other;
    case 3: return x < 0 ? 0 : x;
    case 4: return 0.5f * x * (1 + erff(0.70710678f * x));
    case 5: return 0.5f * x * (1 + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
    case 6: return x / (1 + expf(-x));
    case 7: return tanhf(x);
    default: return x;
    }
}

// A linear layer's bias and the step that follows it, in place.
extern "C" __global__ void finish(
    Value* matrix, const Value* bias, const Value* other, unsigned rows, unsigned width, unsigned step
) {
    Place place(width);
    if (place.row >= rows) return;
    Size at = (Size)place.row * width + place.column;
    Eight values = load(matrix + at, place.left);
    Eight biases = load(bias + place.column, bias ? place.left : 0), others = load(other + at, other ? place.left : 0);
    EACH(i) values.at[i] = apply(step, values.at[i] + biases.at[i], others.at[i]);
    save(matrix + at, place.left, values);
}

extern "C" __global__ void store(Value* cache, const unsigned* slots, const Value* from, unsigned rows, unsigned width) {
    Place place(width);
    if (place.row >= rows) return;
    Eight values = load(from + (Size)place.row * width + place.column, place.left);
    save(cache + (Size)slots[place.row] * width + place.column, place.left, values);
}

// A warp per row. Without a bias it is RMS norm.
extern "C" __global__ void standardize(
    Value* to, const Value* from, const Value* gain, const Value* bias, unsigned rows, int width, float epsilon
) {
    Size row = thread_number() / 32;
    if (row >= rows) return;
    to += row * width, from += row * width;
    int first = threadIdx.x % 32 * 8;
    float sum = 0, squares = 0;
    for (int at = first; bias && at < width; at += 256) {
        Eight values = load(from + at, width - at);
        EACH(i) sum += values.at[i];
    }
    float mean = group_sum(sum, 32) / width;
    for (int at = first; at < width; at += 256) {
        Eight values = load(from + at, width - at, mean);
        EACH(i) squares += (values.at[i] - mean) * (values.at[i] - mean);
    }
    float scale = rsqrtf(group_sum(squares, 32) / width + epsilon);
    for (int at = first; at < width; at += 256) {
        Eight values = load(from + at, width - at), gains = load(gain + at, width - at);
        Eight biases = load(bias + at, bias ? width - at : 0);
        EACH(i) values.at[i] = (values.at[i] - mean) * scale * gains.at[i] + biases.at[i];
        save(to + at, width - at, values);
    }
}

// `group` threads share one head of one query, and keep a running softmax over its keys.
// `view` has each query's first key, end and position, and then the keys' rows.
extern "C" __global__ void attend(
    Value* __restrict__ mixed, const Value* __restrict__ queries, const Value* __restrict__ keys_values,
    const unsigned* __restrict__ view, const float* __restrict__ bias,
    unsigned count, unsigned heads, int head_size, int group, float scale, int reach
) {
    unsigned number = thread_number(), query = number / (heads * group), head = number / group % heads;
    if (query >= count) return;
    int width = heads * head_size, within = number % group * 8, left = head_size - within;
    int column = head * head_size + within, keys = view[3 * query + 1] - view[3 * query], position = view[3 * query + 2];
    const unsigned* rows = view + 3 * (Size)count + view[3 * query];
    Eight own = load(queries + (Size)query * width + column, left), sums = {};
    float largest = LOWEST, total = 0;
    for (int index = 0; index < keys; index++) {
        const Value* row = keys_values + (Size)rows[index] * 2 * width + column;
        Eight key = load(row, left), value = load(row + width, left);
        float score = 0;
        EACH(i) score += own.at[i] * key.at[i];
        score = scale * group_sum(score, group);
        if (bias) score += bias[head * (2 * reach + 1) + min(max(index + reach - position, 0), 2 * reach)];
        float next = fmaxf(largest, score), kept = __expf(largest - next), weight = __expf(score - next);
        largest = next, total = total * kept + weight;
        EACH(i) sums.at[i] = sums.at[i] * kept + weight * value.at[i];
    }
    EACH(i) sums.at[i] /= total;
    save(mixed + (Size)query * width + column, left, sums);
}

#define CUT_THREADS 512

template <typename Combine> __device__ float over_block(float value, Combine combine) {
    __shared__ float warps[CUT_THREADS / 32];
    for (int step = 16; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(0xffffffffu, value, step));
    __syncthreads();
    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
    __syncthreads();
    value = warps[0];
    for (int warp = 1; warp < CUT_THREADS / 32; warp++) value = combine(value, warps[warp]);
    return value;
}

// `found` is a count, and then room for `room` triples. The count goes on past the room.
__device__ void report(unsigned* found, unsigned room, unsigned list, unsigned token, float log_prob) {
    Size place = atomicAdd(found, 1);
    if (place >= room) return;
    found[3 * place + 1] = list, found[3 * place + 2] = token, found[3 * place + 3] = __float_as_uint(log_prob);
}

// A block per row. List `row` gets the tokens above the floor and at least the `best` likeliest.
// List `rows + row` gets those asked for. `asked` has each row's start, the end, and then the tokens.
extern "C" __global__ __launch_bounds__(CUT_THREADS) void cut(
    unsigned* found, unsigned room, const Value* logits, int tokens, const unsigned* asked, int best, float log_floor
) {
    __shared__ float peaks[CUT_THREADS];
    unsigned row = blockIdx.x, rows = gridDim.x;
    logits += (Size)row * tokens;
    float peak = LOWEST, sum = 0;
    for (int at = 8 * threadIdx.x; at < tokens; at += 8 * CUT_THREADS) {
        Eight values = load(logits + at, tokens - at, LOWEST);
        float next = peak;
        EACH(i) next = fmaxf(next, values.at[i]);
        sum *= __expf(peak - next), peak = next;
        EACH(i) sum += __expf(values.at[i] - peak);
    }
    auto larger = [](float a, float b) { return fmaxf(a, b); };
    peaks[threadIdx.x] = peak;
    float largest = over_block(peak, larger);
    float total = largest + logf(over_block(sum * __expf(peak - largest), [](float a, float b) { return a + b; }));

    // At least `best` tokens reach the `best`-th highest of the threads' peaks.
    float bar = best == 1 ? largest : LOWEST;
    if (best > 1 && best <= CUT_THREADS) {
        int rank = 0;
        for (int other = 0; other < CUT_THREADS && rank < best; other++) rank += peaks[other] > peak;
        bar = -over_block(rank < best ? -peak : LOWEST, larger);
    }
    bar = fminf(bar, total + log_floor);
    for (int at = 8 * threadIdx.x; peak >= bar && at < tokens; at += 8 * CUT_THREADS) {
        Eight values = load(logits + at, tokens - at);
        EACH(i) if (at + i < tokens && values.at[i] >= bar) report(found, room, row, at + i, values.at[i] - total);
    }
    for (unsigned at = asked[row] + threadIdx.x; at < asked[row + 1]; at += CUT_THREADS) {
        unsigned token = asked[rows + 1 + at];
        report(found, room, rows + row, token, widen(logits[token]) - total);
    }
}
