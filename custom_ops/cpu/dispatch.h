// Compiles a kernel file once for each vector width, and picks one of them at run time.
//
// A kernel file names itself in HWY_TARGET_INCLUDE, includes this header first, writes its
// `Compute` overloads in HWY_NAMESPACE, and ends with TFPOINT_DISPATCH for each job.
// Highway's own dispatch needs a compiled library that not every TensorFlow release exports.
#pragma once

#include "cpu/kernels.h"
#include "cpu/vector_width.h"

#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES))
#define HWY_COMPILE_ALL_ATTAINABLE

// From Clang 18 on, Highway 1.3 asks for the feature evex512, which Clang 22 dropped.
#include "hwy/detect_compiler_arch.h"
#if HWY_ARCH_X86 && HWY_COMPILER_CLANG >= 2200
#undef HWY_COMPILER_CLANG
#define HWY_COMPILER_CLANG 1700
#endif

#define TFPOINT_DISPATCH(Job)                                              \
  void tfpoint::cpu::Run(const Job& job, const Threads& threads) {         \
    using Kernel = void (*)(const Job&, const Threads&);                   \
    const Kernel avx512 = HWY_CHOOSE_AVX3(Compute);                        \
    const Kernel avx2 = HWY_CHOOSE_AVX2(Compute);                          \
    if (avx512 && TfpointVectorBits() >= 512) return avx512(job, threads); \
    if (avx2 && TfpointVectorBits() >= 256) return avx2(job, threads);     \
    HWY_STATIC_DISPATCH(Compute)(job, threads);                            \
  }
