// The vector width of the CPU kernels. Python calls these through ctypes.
#pragma once

extern "C" {

// The width in use, in bits: the widest that the processor and the limit allow, and at least 128.
__attribute__((visibility("default"))) int TfpointVectorBits();

__attribute__((visibility("default"))) void TfpointLimitVectorBits(int bits);
}

bool MultipliesBfloat16();
