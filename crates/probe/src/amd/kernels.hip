// The benchmarks for AMD GPUs. benchmark.rs says what each must compute. mod.rs appends a
// line for each kind of arithmetic that the architecture has. Only the compiler's builtins are used.

typedef unsigned int u32;
typedef unsigned long u64;
template <class T, int N> using Vector = T __attribute__((ext_vector_type(N)));
typedef Vector<u32, 4> Words;

#define DEVICE static inline __attribute__((device, always_inline))
#define KERNEL(name)                                                              \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(256, 256), amdgpu_waves_per_eu(2))) void \
  name(Words *data, u32 *results, u32 rounds, u64 first, u64 second)
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define RESULT results[BLOCK * 256 + THREAD]

KERNEL(fill) {
  u32 index = BLOCK * 256 + THREAD;
  ((u32 *)data)[index] = index * (u32)first;
}

DEVICE u32 sweep(const Words *data, u32 rounds, u32 tiles, u32 stride) {
  u32 tile = BLOCK % tiles, sum = 0;
#pragma nounroll
  for (u32 round = 0; round < rounds; round += 4) {
    Words loaded[8];
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      const Words *start = data + (u64)tile * 512;
      loaded[i] = start[THREAD], loaded[i + 1] = start[THREAD + 256];
      tile += stride;
      tile = tile < tiles ? tile : tile - tiles;
    }
#pragma unroll
    for (int i = 0; i < 8; i++) sum += loaded[i].x + loaded[i].y + loaded[i].z + loaded[i].w;
  }
  return sum;
}

KERNEL(read_global) { RESULT = sweep(data, rounds, first, second); }

KERNEL(read_shared) {
  __attribute__((shared)) Words tile[512];
  tile[THREAD] = data[THREAD], tile[THREAD + 256] = data[THREAD + 256];
  // No barrier: a thread reads back only what it wrote.
  RESULT = sweep(tile, rounds, first, second);
}

// An operand that is filled with the bits of `pattern`.
template <class Operand> DEVICE Operand operand(u64 pattern) {
  u64 copies[4] = {pattern, pattern, pattern, pattern};
  Operand value;
  __builtin_memcpy(&value, copies, sizeof value);
  // In vector registers, each word in its own: RDNA 3 and 4 pair FP32 operations only across banks.
  asm("" : "+v"(value));
  return value;
}

template <class Value> DEVICE u32 whole(Value value) { return (int)value; }
// If only the low half were used, the compiler might optimize the high half away.
DEVICE u32 whole(long value) { return value + (value >> 32); }

// `Chains` independent sums of `Lanes` values each. `add(sum, a, b)` adds products of a and b, and
// `there` and `back` are two steps that undo each other.
template <class Value, int Lanes, class Operand, int Chains, int Steps, class Add, class There, class Back>
DEVICE u32 arithmetic(u32 rounds, u64 first, u64 second, Add add, There there, Back back) {
  Operand one = operand<Operand>(first), minus_one = operand<Operand>(second);
  Vector<Value, Lanes> sums[Chains];
#pragma unroll
  for (int i = 0; i < Chains * Lanes; i++) sums[i / Lanes][i % Lanes] = (Value)(int)(THREAD % 8 + i);
#pragma nounroll
  for (u32 round = 0; round < rounds; round++) {
#pragma unroll
    for (int step = 0; step < Steps; step += 2) {
#pragma unroll
      for (int i = 0; i < Chains; i++) sums[i] = there(sums[i], one, minus_one);
#pragma unroll
      for (int i = 0; i < Chains; i++) sums[i] = back(sums[i], one, minus_one);
    }
  }
  u32 total = 0;
#pragma unroll
  for (int i = 0; i < Chains; i++) {
    Vector<Value, Lanes> sum = add(sums[i], one, one);
#pragma unroll
    for (int lane = 0; lane < Lanes; lane++) total += whole(sum[lane]);
  }
  return total;
}

#define STEP(expression) [](auto sum, auto a, auto b) __attribute__((always_inline)) { return sum = expression; }

// A step is a fused operation that adds a product to the sum.
#define FUSED(name, Value, Lanes, Operand, Chains, Steps, expression)                                \
  KERNEL(name) {                                                                                     \
    auto add = STEP(expression);                                                                     \
    auto there = [=](auto sum, auto one, auto) { return add(sum, one, one); };                       \
    RESULT = arithmetic<Value, Lanes, Operand, Chains, Steps>(rounds, first, second, add, there, add); \
  }

// The compiler would hoist an integer product of two constants out of the loop, so here the sum is
// a factor: a step turns it into 1 minus itself.
#define INTEGER(name, Value, Lanes, Operand, Chains, Steps, expression)                             \
  KERNEL(name) {                                                                                    \
    auto add = STEP(expression);                                                                    \
    auto flip = STEP(sum * b + a);                                                                  \
    RESULT = arithmetic<Value, Lanes, Operand, Chains, Steps>(rounds, first, second, add, flip, flip); \
  }

// Within one expression this makes a product and a sum one operation, which stays in its loop.
#pragma clang fp contract(on)

typedef Vector<float, 2> Floats2;
typedef Vector<_Float16, 2> Halves2;
typedef Vector<_Float16, 4> Halves4;
typedef Vector<_Float16, 8> Halves8;
typedef Vector<_Float16, 16> Halves16;
typedef Vector<short, 2> Shorts2;
typedef Vector<short, 4> Shorts4;
typedef Vector<short, 8> Shorts8;
typedef Vector<short, 16> Shorts16;
typedef Vector<int, 2> Ints2;
typedef Vector<int, 4> Ints4;
typedef Vector<int, 8> Ints8;
#ifdef __gfx950__
typedef Vector<__bf16, 8> Bfloats8;
#endif
