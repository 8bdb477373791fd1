/// What a kernel calls in the simulator. Kernels get this text too, so it includes nothing.
#pragma once

#pragma GCC visibility push(default)
extern "C" {

extern unsigned simulator_thread;
extern unsigned simulator_block;

void simulator_barrier();
/// `site` tells the shuffles of a source apart.
unsigned long long simulator_shuffle(unsigned mask, unsigned long long bits, int lane, int site);
/// Comes before an atomic operation. No other thread runs between its return and the next hook.
void simulator_atomic(void* address, int bytes);
void simulator_assertion(const char* message);

float half_to_float(short half);
short float_to_half(float value);
short float_to_bfloat(float value);
}
#pragma GCC visibility pop
