#include "cpu/vector_width.h"

#include <atomic>
#include <initializer_list>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace {

// The features are those that Highway compiles its AVX2 and AVX3 targets with.
int WidestSupported() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2"))) {
    return 128;
  }
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512cd");
  return avx512 ? 512 : 256;
#else
  return 128;
#endif
}

std::atomic<int> limit{512};

}  // namespace

int TfpointVectorBits() {
  static const int widest = WidestSupported();
  for (int bits : {512, 256}) {
    if (bits <= widest && bits <= limit) return bits;
  }
  return 128;
}

bool MultipliesBfloat16() {
#ifdef __x86_64__
  static const bool has_avx512_bf16 = [] {
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax >> 5 & 1);
  }();
  return has_avx512_bf16;
#else
  return false;
#endif
}

void TfpointLimitVectorBits(int bits) { limit = bits; }
